// The reference evaluator. On a model as imported it is the oracle that kernels are checked
// against; on single ops it is the constant folder.

#pragma once

#include "dialects/graph/evaluate/ScalarOps.h"

#include <map>

namespace warpsmith::graph {

using SymbolValues = std::map<std::string, int64_t, std::less<>>;

inline std::optional<int64_t> lookUp(const SymbolValues &symbols, llvm::StringRef name) {
  auto found = symbols.find(name);
  return found == symbols.end() ? std::nullopt : std::optional(found->second);
}

/// -1 if a symbol or coordinate has no value, or on overflow.
int64_t evaluateDim(const Dim &dim, const SymbolValues &symbols,
                    llvm::ArrayRef<int64_t> coordinates = {});
Extents evaluateShape(llvm::ArrayRef<Dim> shape, const SymbolValues &symbols);

/// Evaluates one op-kind. It fails, with a diagnostic, on an access outside a tensor and on an
/// element of a result that is not stored exactly once.
mlir::FailureOr<llvm::SmallVector<Array, 1>> evaluateOpKind(mlir::Operation *op,
                                                            llvm::ArrayRef<const Array *> operands,
                                                            const SymbolValues &symbols);

struct Store {
  unsigned result;
  int64_t offset;
  Scalar value;
};

/// What some rows of an op-kind store. Rows are numbered in row-major order.
mlir::FailureOr<std::vector<Store>> evaluateRows(mlir::Operation *op,
                                                 llvm::ArrayRef<const Array *> operands,
                                                 const SymbolValues &symbols,
                                                 llvm::ArrayRef<int64_t> rows);

/// Evaluates one primitive. `symbols` has a value for every symbol that it mentions.
/// A product can be given its `windows`, and then takes their operand for its left factor.
mlir::FailureOr<Array> evaluatePrimitive(mlir::Operation *op,
                                         llvm::ArrayRef<const Array *> operands,
                                         const SymbolValues &symbols, Arithmetic arithmetic,
                                         UnfoldOp windows = nullptr);

/// Reads the symbols off the inputs' shapes, and checks those shapes, the symbols' ranges and the
/// model's requirements.
mlir::FailureOr<SymbolValues> bindSymbols(mlir::func::FuncOp model, llvm::ArrayRef<Array> inputs);

using OpKindEvaluator = llvm::function_ref<mlir::FailureOr<llvm::SmallVector<Array, 1>>(
    mlir::Operation *, llvm::ArrayRef<const Array *> operands, const SymbolValues &)>;

/// The model's outputs in float64, not rounded to their types. Only float arithmetic that ends in
/// a decision, such as the choice of a position bucket, is done in its own type: there the last bit
/// matters. It fails where a `graph.check` of a map does not hold.
mlir::FailureOr<llvm::SmallVector<Array, 1>>
evaluateModel(mlir::func::FuncOp model, llvm::ArrayRef<Array> inputs,
              OpKindEvaluator evaluateKind = evaluateOpKind);

} // namespace warpsmith::graph
