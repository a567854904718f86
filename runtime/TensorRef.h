// A caller's tensor in device memory, and the arithmetic of its layout.

#pragma once

#include "support/ElementType.h"

#include <span>

namespace warpsmith::runtime {

/// Borrows its shape and strides. The methods expect a shape that has an `elementCount`.
struct TensorRef {
  uint64_t data = 0;
  ElementType type{};
  std::span<const int64_t> shape;
  /// In elements, one per axis; null means dense and row-major.
  const int64_t *strides = nullptr;

  bool isEmpty() const;
  /// The axis's stride, normalised. Frameworks put arbitrary values in the unused strides of axes
  /// of extent 1 and of empty tensors, so those are derived from the next inner axis.
  int64_t stride(size_t axis) const;
  int64_t denseStride(size_t axis) const;
  bool isDense() const;
  /// From the first element to the end of the last. Gives nothing if a stride is negative or huge.
  std::optional<int64_t> spanBytes() const;
  /// Whether two elements may share an address.
  bool mayOverlapItself() const;
};

} // namespace warpsmith::runtime
