#include "support/HostTensor.h"

#include "support/Error.h"

#include <fmt/ranges.h>

#include <cmath>

namespace warpsmith {

std::optional<int64_t> elementCount(std::span<const int64_t> shape) {
  int64_t count = 1;
  bool empty = false;
  for (int64_t extent : shape) {
    if (extent == 0)
      empty = true;
    else if (extent < 0 || __builtin_mul_overflow(count, extent, &count) || count > maxElementCount)
      return std::nullopt;
  }
  return empty ? 0 : count;
}

std::string formatShape(std::span<const int64_t> shape) {
  return fmt::format("[{}]", fmt::join(shape, ", "));
}

HostTensor::HostTensor(ElementType type, std::vector<int64_t> extents)
    : type(type), shape(std::move(extents)) {
  std::optional<int64_t> count = elementCount(shape);
  if (!count)
    refuse("a tensor cannot have the shape {}", formatShape(shape));
  bytes.resize(byteSize(type, *count));
}

static bool survives(double value, double stored, ElementType type) {
  constexpr double largestExactInteger = 0x1p53;
  if (!isFloat(type))
    return stored == value && std::fabs(value) < largestExactInteger;
  return std::isfinite(stored) == std::isfinite(value);
}

HostTensor convert(HostTensor tensor, ElementType type) {
  if (tensor.type == type)
    return tensor;
  if (isFloat(tensor.type) != isFloat(type))
    refuse("it holds {}, which is not converted to {}", nameOf(tensor.type), nameOf(type));
  HostTensor converted(type, tensor.shape);
  for (int64_t i = 0, size = tensor.size(); i < size; ++i) {
    double value = tensor.get(i);
    converted.set(i, value);
    if (!survives(value, converted.get(i), type))
      refuse("element {} is {}, which does not fit in {}", i, value, nameOf(type));
  }
  return converted;
}

} // namespace warpsmith
