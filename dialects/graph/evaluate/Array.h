// The tensors of the reference evaluator: every float is a double, every integer an int64_t.

#pragma once

#include "dialects/graph/GraphOps.h"

#include <vector>

namespace warpsmith::graph {

/// The element type says which member holds. Booleans are 0 and 1.
union Scalar {
  double real;
  int64_t integer;
};

inline Scalar ofReal(double value) { return {.real = value}; }
inline Scalar ofInteger(int64_t value) { return {.integer = value}; }

/// `sum += a * b`, for the terms of a product. Integers must be too narrow to overflow.
inline void addTerm(Scalar &sum, Scalar a, Scalar b, bool isFloat) {
  if (isFloat)
    sum.real += a.real * b.real;
  else
    sum.integer += a.integer * b.integer;
}

/// The value of an IntegerAttr or a FloatAttr, and back.
Scalar toScalar(mlir::Attribute attribute);
mlir::TypedAttr toAttribute(Scalar value, mlir::Type type);

/// The value that a type stores as `bits`, and back.
Scalar fromBits(mlir::Type type, uint64_t bits);
uint64_t toBits(mlir::Type type, Scalar value);
/// Element `index` of bytes that are laid out as Constants.h describes.
Scalar loadScalar(mlir::Type type, llvm::ArrayRef<char> bytes, int64_t index);

/// The nearest value of a float type, or an integer wrapped to the type's width.
Scalar roundTo(mlir::Type type, Scalar value);

using Extents = llvm::SmallVector<int64_t, 4>;

/// A dense, row-major tensor. Floats are not rounded to `elementType` until they are encoded.
struct Array {
  mlir::Type elementType;
  Extents shape;
  std::vector<Scalar> elements;

  /// All zeros.
  static Array zeros(mlir::Type elementType, llvm::ArrayRef<int64_t> shape);

  /// From and to bytes, laid out as Constants.h describes.
  static Array decode(mlir::Type elementType, llvm::ArrayRef<int64_t> shape,
                      llvm::ArrayRef<char> bytes);
  std::vector<char> encode() const;
  /// The vector of the elements of `bytes` that lie at `offsets` from element `first`.
  static Array gather(mlir::Type elementType, llvm::ArrayRef<char> bytes, int64_t first,
                      llvm::ArrayRef<int64_t> offsets);

  /// The value of a constant that has its data, and a new constant with this value.
  static Array of(ConstantOp op);
  ConstantOp toConstant(mlir::OpBuilder &builder, mlir::Location loc) const;

  int64_t size() const { return std::ssize(elements); }
  bool isFloat() const { return mlir::isa<mlir::FloatType>(elementType); }
  double getAsDouble(int64_t i) const {
    return isFloat() ? elements[i].real : static_cast<double>(elements[i].integer);
  }

  /// How many elements apart neighbours along each axis are.
  Extents getStrides() const;

  /// The array whose element at coordinates `c` is `elements[offset + c . strides]`.
  Array view(llvm::ArrayRef<int64_t> viewShape, llvm::ArrayRef<int64_t> strides,
             int64_t offset = 0) const;
};

/// A constant of the given type, computed from constants of its shape. They are decoded a piece at
/// a time, so any size fits; what `transform` returns is rounded to the type.
ConstantOp transformConstants(mlir::OpBuilder &builder, mlir::Location loc, TensorType type,
                              llvm::ArrayRef<ConstantOp> sources,
                              llvm::function_ref<Array(llvm::ArrayRef<Array>)> transform);

/// Calls `visit` with all coordinates of a shape, in row-major order.
void forEachCoordinate(llvm::ArrayRef<int64_t> shape,
                       llvm::function_ref<void(llvm::ArrayRef<int64_t>)> visit);

} // namespace warpsmith::graph
