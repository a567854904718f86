#include "runtime/TensorRef.h"

#include "support/HostTensor.h"

#include <algorithm>

namespace warpsmith::runtime {

bool TensorRef::isEmpty() const { return std::ranges::find(shape, 0) != shape.end(); }

int64_t TensorRef::denseStride(size_t axis) const {
  int64_t stride = 1;
  for (int64_t extent : shape.subspan(axis + 1))
    stride *= std::max<int64_t>(extent, 1);
  return stride;
}

int64_t TensorRef::stride(size_t axis) const {
  if (!strides || isEmpty())
    return denseStride(axis);
  if (shape[axis] > 1)
    return strides[axis];
  return axis + 1 == shape.size() ? 1 : stride(axis + 1) * shape[axis + 1];
}

bool TensorRef::isDense() const {
  for (size_t axis = 0; strides && axis < shape.size(); ++axis)
    if (stride(axis) != denseStride(axis))
      return false;
  return true;
}

std::optional<int64_t> TensorRef::spanBytes() const {
  if (!strides || isEmpty())
    return byteSize(type, *elementCount(shape));
  int64_t elements = 1;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    int64_t reach;
    if (__builtin_mul_overflow(strides[axis], shape[axis] - 1, &reach) || reach < 0 ||
        reach > maxElementCount)
      return std::nullopt;
    elements += reach;
  }
  return byteSize(type, elements);
}

bool TensorRef::mayOverlapItself() const {
  if (!strides || isEmpty())
    return false;
  // Each axis must step past all that the axes with smaller strides can reach.
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    int64_t reach = 0;
    for (size_t inner = 0; inner < shape.size(); ++inner)
      if (inner != axis && strides[inner] <= strides[axis])
        reach += strides[inner] * (shape[inner] - 1);
    if (shape[axis] > 1 && strides[axis] <= reach)
      return true;
  }
  return false;
}

} // namespace warpsmith::runtime
