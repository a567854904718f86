// A dense, row-major tensor in host memory, in its storage type.

#pragma once

#include "support/ElementType.h"

#include <span>
#include <string>
#include <vector>

namespace warpsmith {

/// Far above any real tensor, and low enough that sums of byte sizes cannot overflow.
constexpr int64_t maxElementCount = int64_t{1} << 44;

/// Gives nothing if an extent is negative, or the others multiply past `maxElementCount`.
std::optional<int64_t> elementCount(std::span<const int64_t> shape);

/// "[2, 3]"
std::string formatShape(std::span<const int64_t> shape);

struct HostTensor {
  /// Filled with zeros. Refuses a shape that has no `elementCount`.
  HostTensor(ElementType type, std::vector<int64_t> shape);

  int64_t size() const { return *elementCount(shape); }
  double get(int64_t index) const { return loadElement(type, bytes.data(), index); }
  void set(int64_t index, double value) { storeElement(type, bytes.data(), index, value); }

  ElementType type;
  std::vector<int64_t> shape;
  std::vector<std::byte> bytes;
};

/// Floats round to other floats, and integers carry over to other integers. Refuses a value that
/// is out of range, and a change between float and integer.
HostTensor convert(HostTensor tensor, ElementType type);

} // namespace warpsmith
