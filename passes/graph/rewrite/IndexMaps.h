// Index arithmetic. An index is one expression for each axis of a tensor.

#pragma once

#include "dialects/graph/GraphOps.h"
#include "dialects/symbolic/Ranges.h"

namespace warpsmith::graph {

/// `i0, i1...` for each extent, or 0 where the extent is 1.
Dims coordinatesOf(llvm::ArrayRef<Dim> shape);

/// A function that puts `point` for the coordinates of an expression, and simplifies the result.
inline auto substitution(const Dims &point, const Ranges &ranges) {
  return [&](const Dim &dim) { return ranges.simplify(dim.substituteCoordinates(point)); };
}

/// The inverse of `linearize`.
Dims delinearize(const Dim &position, llvm::ArrayRef<Dim> shape, const Ranges &ranges);

inline Dim rowMajor(llvm::ArrayRef<Dim> shape) { return linearize(coordinatesOf(shape), shape); }

/// The index in shape `to` of the element that has `index` in shape `from`.
Dims reshapeIndex(llvm::ArrayRef<Dim> index, llvm::ArrayRef<Dim> from, llvm::ArrayRef<Dim> to,
                  const Ranges &ranges);

/// Where the element at `index` of a view's result comes from.
Dims sourceIndex(mlir::Operation *view, llvm::ArrayRef<Dim> index, const Ranges &ranges);

/// Whether an index is too long to go on with. Each view in a chain can multiply its size.
bool isUnwieldy(llvm::ArrayRef<Dim> index);

struct TensorElement {
  mlir::Value tensor;
  Dims index;

  bool operator==(const TensorElement &) const = default;
};

/// Follows an element up through views, until there are no more or its index gets unwieldy.
TensorElement skipViews(TensorElement element, const Ranges &ranges);

/// The first tensor at or above this one that is not a view, or not a reshape.
mlir::Value skipViews(mlir::Value tensor);
mlir::Value skipReshapes(mlir::Value tensor);

/// The value of a size if every symbol is as near to `extent` as its range allows; it saturates.
int64_t getTypicalValue(const Dim &size, const Ranges &ranges, int64_t extent);

/// The bytes that the lines of a matrix should start at a multiple of.
inline constexpr int64_t lineAlignment = 16;

/// The alignment for lines of weights of this length. TMA takes over twice as long for a line that
/// straddles two cache lines, so long ones are worth a little padding.
inline int64_t alignmentOfLines(int64_t bytes) {
  constexpr int64_t cacheLine = 128;
  return bytes < 4 * cacheLine ? lineAlignment : cacheLine;
}

struct Strided {
  Dim offset, rowStride, columnStride;
  /// If not null, the strides are those of images and of channels.
  WindowAttr window;
};

/// Reads an offset over the coordinates of `[batch..., rows, columns]` as a matrix that a product
/// can load quickly: one stride is 1 and neither is negative or zero.
std::optional<Strided> asMatrix(const Dim &offset, llvm::ArrayRef<Dim> shape, const Ranges &ranges);

} // namespace warpsmith::graph
