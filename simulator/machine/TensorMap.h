// What the simulator keeps in the 128 opaque bytes of a CUtensorMap.

#pragma once

#include "simulator/machine/Block.h"

#include <cuda.h>

namespace warpsmith::sim {

struct TensorMap {
  static constexpr unsigned maxRank = 5;
  using Coordinates = std::array<int32_t, maxRank>;

  /// Takes the arguments of cuTensorMapEncodeTiled, and faults where the driver would.
  static TensorMap encode(CUtensorMapDataType type, uint32_t rank, uint64_t address,
                          const uint64_t *extents, const uint64_t *outerStrides,
                          const uint32_t *box, const uint32_t *elementStrides,
                          CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                          CUtensorMapFloatOOBfill fill);
  /// Faults unless `bytes` came from `encode`.
  static TensorMap decode(const std::byte *bytes);

  /// The box whose first element is at `corner`, clipped to the tensor.
  GlobalBox locateBox(const Coordinates &corner, Block &block, Access access) const;

  uint64_t signature;
  uint64_t address;
  std::array<uint64_t, maxRank> extents;
  /// In bytes; the first is the size of an element.
  std::array<uint64_t, maxRank> strides;
  std::array<uint16_t, maxRank> box;
  uint8_t rank;
  uint8_t swizzleSpan;
  bool fillsWithNan;
};

static_assert(sizeof(TensorMap) <= sizeof(CUtensorMap));

} // namespace warpsmith::sim
