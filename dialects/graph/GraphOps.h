// The graph dialect: its tensor type, attributes and ops.

#pragma once

#include "dialects/symbolic/SymDialect.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#include <atomic>

namespace warpsmith::graph {

/// How a gather or scatter addresses one axis: by a tensor of indices or, where that is null, by
/// the coordinate along `axis` of the elements that it moves.
struct Subscript {
  mlir::Value index;
  int64_t axis = -1;
};

/// Whether a scatter may combine its updates with elements of this type.
inline bool canCombineInPlace(mlir::Type element) {
  return mlir::isa<mlir::FloatType>(element)
             ? element.getIntOrFloatBitWidth() >= 16
             : element.isSignlessInteger(32) || element.isSignlessInteger(64);
}

/// Builds the body of a map from its elements, and returns what it yields.
using ScalarBodyBuilder =
    llvm::function_ref<mlir::Value(mlir::OpBuilder &, mlir::Location, mlir::ValueRange)>;

/// The type in which elements of the given storage type are computed.
mlir::Type getComputeType(mlir::Type elementType);

/// Whether the type is one that quantised values are stored in: a number of 8 bits or fewer.
inline bool isCode(mlir::Type type) {
  return type.getIntOrFloatBitWidth() <= 8 && !type.isInteger(1);
}

/// Whether the op is a check, or one of `arith` or `math` that gives one number of 1 to 64 bits.
bool isScalarArithmetic(mlir::Operation &op);

/// Makes `replacer` rewrite every Dim in the attributes that it meets.
void addDimReplacements(mlir::AttrTypeReplacer &replacer,
                        llvm::function_ref<Dim(const Dim &)> rewrite);

inline Dims toDims(llvm::ArrayRef<int64_t> extents) { return {extents.begin(), extents.end()}; }

/// For instance "[batch, past + seq, 64]".
std::string toString(llvm::ArrayRef<Dim> shape);

} // namespace warpsmith::graph

#include "dialects/graph/GraphDialect.h.inc"
#include "dialects/graph/GraphEnums.h.inc"

#define GET_TYPEDEF_CLASSES
#include "dialects/graph/GraphTypes.h.inc"

#define GET_ATTRDEF_CLASSES
#include "dialects/graph/GraphAttrs.h.inc"

#define GET_OP_CLASSES
#include "dialects/graph/GraphOps.h.inc"

namespace warpsmith::graph {

inline bool isView(mlir::Operation *op) {
  return mlir::isa<ReshapeOp, TransposeOp, BroadcastOp, SliceOp>(op);
}

inline bool isPrimitive(mlir::Operation *op) {
  return isView(op) || mlir::isa<ConstantOp, IotaOp, ExtentOp, MapOp, ReduceOp, ScanOp, DotOp,
                                 GatherOp, ScatterOp, ConcatOp, UnfoldOp>(op);
}

inline TensorType typeOf(mlir::Value tensor) { return mlir::cast<TensorType>(tensor.getType()); }
inline llvm::ArrayRef<Dim> shapeOf(mlir::Value tensor) { return typeOf(tensor).getShape(); }
inline int64_t rankOf(mlir::Value tensor) { return typeOf(tensor).getRank(); }
inline mlir::Type elementTypeOf(mlir::Value tensor) { return typeOf(tensor).getElementType(); }

} // namespace warpsmith::graph
