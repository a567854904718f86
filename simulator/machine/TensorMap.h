// What the simulator keeps in the 128 opaque bytes of a CUtensorMap.

#pragma once

#include "simulator/machine/Block.h"

#include <cuda.h>

namespace warpsmith::sim {

struct TensorMap {
  static constexpr unsigned maxRank = 5;
  using Coordinates = std::array<int32_t, maxRank>;
  /// A tap's distance from the start of its window, along each spatial axis.
  using Offsets = std::array<uint16_t, maxRank - 2>;

  /// Windows start from `lower` to extent - 1 + `upper`, `stride` apart.
  struct Window {
    int16_t lower, upper;
    uint8_t stride;
  };

  /// Takes the arguments that the driver's encoders share. Like the two functions that complete
  /// the map, it faults where the driver would.
  static TensorMap describe(CUtensorMapDataType type, uint32_t rank, uint64_t address,
                            const uint64_t *extents, const uint64_t *outerStrides,
                            CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                            CUtensorMapFloatOOBfill fill);
  /// Takes the other arguments of cuTensorMapEncodeTiled.
  void makeTiled(const uint32_t *boxExtents, const uint32_t *elementStrides);
  /// Takes the other arguments of cuTensorMapEncodeIm2col.
  void makeIm2col(const int *lower, const int *upper, uint32_t channels, uint32_t pixels,
                  const uint32_t *elementStrides);
  /// Faults unless `bytes` hold a map.
  static TensorMap decode(const std::byte *bytes);

  /// The box whose first element is at `corner`, clipped to the tensor. In an im2col map, its rows
  /// are the pixels at `offsets` in successive windows, the first of which starts at `corner`.
  GlobalBox locateBox(const Coordinates &corner, const Offsets &offsets, Block &block,
                      Access access) const;

  uint64_t signature;
  uint64_t address;
  std::array<uint64_t, maxRank> extents;
  /// In bytes; the first is the size of an element.
  std::array<uint64_t, maxRank> strides;
  std::array<uint16_t, maxRank> box;
  std::array<Window, maxRank - 2> windows;
  uint8_t rank;
  uint8_t swizzleSpan;
  bool fillsWithNan;
  bool isIm2col;
};

static_assert(sizeof(TensorMap) <= sizeof(CUtensorMap));

} // namespace warpsmith::sim
