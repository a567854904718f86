#include "simulator/machine/TensorMap.h"

#include "simulator/Fault.h"

namespace warpsmith::sim {

static constexpr uint64_t validSignature = 0x70614D726F736E54;

template <typename... Args>
static void require(bool condition, fmt::format_string<Args...> format, Args &&...args) {
  if (!condition)
    fault(CUDA_ERROR_INVALID_VALUE, "tensor map: {}",
          fmt::format(format, std::forward<Args>(args)...));
}

static void requireSimulated(bool condition, std::string_view what) {
  if (!condition)
    fault(CUDA_ERROR_NOT_SUPPORTED, "tensor map: the simulator does not know {}", what);
}

static unsigned elementBytes(CUtensorMapDataType type) {
  switch (type) {
  case CU_TENSOR_MAP_DATA_TYPE_UINT8:
    return 1;
  case CU_TENSOR_MAP_DATA_TYPE_UINT16:
  case CU_TENSOR_MAP_DATA_TYPE_FLOAT16:
  case CU_TENSOR_MAP_DATA_TYPE_BFLOAT16:
    return 2;
  case CU_TENSOR_MAP_DATA_TYPE_UINT32:
  case CU_TENSOR_MAP_DATA_TYPE_INT32:
  case CU_TENSOR_MAP_DATA_TYPE_FLOAT32:
    return 4;
  case CU_TENSOR_MAP_DATA_TYPE_UINT64:
  case CU_TENSOR_MAP_DATA_TYPE_INT64:
  case CU_TENSOR_MAP_DATA_TYPE_FLOAT64:
    return 8;
  default:
    return 0;
  }
}

/// The width of an im2col map's corners, and of the offsets that go with it.
static unsigned windowBits(unsigned rank) { return rank == 3 ? 16 : rank == 4 ? 8 : 5; }

TensorMap TensorMap::describe(CUtensorMapDataType type, uint32_t rank, uint64_t address,
                              const uint64_t *extents, const uint64_t *outerStrides,
                              CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                              CUtensorMapFloatOOBfill fill) {
  require(rank >= 1 && rank <= maxRank, "rank {} is not 1 to {}", rank, maxRank);
  require(extents && (rank == 1 || outerStrides), "an array is null");
  require(address != 0 && address % 16 == 0, "address {:#x} is not aligned to 16 bytes", address);
  requireSimulated(elementBytes(type), "this element type");
  requireSimulated(interleave == CU_TENSOR_MAP_INTERLEAVE_NONE, "interleaved layouts");
  requireSimulated(swizzle <= CU_TENSOR_MAP_SWIZZLE_128B, "this swizzle");

  TensorMap map{.signature = validSignature,
                .address = address,
                .extents = {1, 1, 1, 1, 1},
                .strides = {elementBytes(type)},
                .box = {1, 1, 1, 1, 1},
                .rank = static_cast<uint8_t>(rank),
                .swizzleSpan = static_cast<uint8_t>(16 << swizzle),
                .fillsWithNan = fill != CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE};
  require(!map.fillsWithNan || type >= CU_TENSOR_MAP_DATA_TYPE_FLOAT16,
          "only floats can be filled with NaN");
  for (unsigned axis = 0; axis < rank; ++axis) {
    require(extents[axis] >= 1 && extents[axis] <= uint64_t{1} << 32,
            "extent {} of dimension {} is not 1 to 2^32", extents[axis], axis);
    map.extents[axis] = extents[axis];
    if (axis == 0)
      continue;
    uint64_t stride = map.strides[axis] = outerStrides[axis - 1];
    require(stride % 16 == 0 && stride < uint64_t{1} << 40,
            "stride {} of dimension {} is not a multiple of 16 bytes below 2^40", stride, axis);
  }
  return map;
}

static void checkRow(const TensorMap &map) {
  uint64_t rowBytes = map.box[0] * map.strides[0];
  require(rowBytes % 16 == 0, "a box row of {} bytes is not a multiple of 16", rowBytes);
  if (map.swizzleSpan > 16) {
    require(rowBytes <= map.swizzleSpan, "a box row of {} bytes exceeds the swizzle's {}", rowBytes,
            map.swizzleSpan);
    requireSimulated(rowBytes == map.swizzleSpan, "box rows narrower than their swizzle");
  }
}

void TensorMap::makeTiled(const uint32_t *boxExtents, const uint32_t *elementStrides) {
  require(boxExtents && elementStrides, "an array is null");
  for (unsigned axis = 0; axis < rank; ++axis) {
    require(boxExtents[axis] >= 1 && boxExtents[axis] <= 256,
            "box extent {} of dimension {} is not 1 to 256", boxExtents[axis], axis);
    requireSimulated(elementStrides[axis] == 1, "element strides other than 1");
    box[axis] = boxExtents[axis];
  }
  checkRow(*this);
}

void TensorMap::makeIm2col(const int *lower, const int *upper, uint32_t channels, uint32_t pixels,
                           const uint32_t *elementStrides) {
  require(rank >= 3, "rank {} is not 3 to {}", rank, maxRank);
  require(lower && upper && elementStrides, "an array is null");
  require(channels >= 1 && channels <= 256, "{} channels are not 1 to 256", channels);
  require(pixels >= 1 && pixels <= 1024, "{} pixels are not 1 to 1024", pixels);
  requireSimulated(elementStrides[0] == 1 && elementStrides[rank - 1] == 1,
                   "element strides over channels or images");
  const int reach = 1 << (windowBits(rank) - 1);
  for (unsigned axis = 1; axis + 1 < rank; ++axis) {
    int from = lower[axis - 1], to = upper[axis - 1];
    for (int corner : {from, to})
      require(corner >= -reach && corner < reach, "corner {} of dimension {} is not {} to {}",
              corner, axis, -reach, reach - 1);
    require(from < static_cast<int64_t>(extents[axis]) + to,
            "nothing lies between the corners of dimension {}", axis);
    uint32_t stride = elementStrides[axis];
    require(stride >= 1 && stride <= 8, "element stride {} of dimension {} is not 1 to 8", stride,
            axis);
    windows[axis - 1] = {int16_t(from), int16_t(to), uint8_t(stride)};
  }
  box[0] = channels;
  box[1] = pixels;
  isIm2col = true;
  checkRow(*this);
}

TensorMap TensorMap::decode(const std::byte *bytes) {
  TensorMap map;
  std::memcpy(&map, bytes, sizeof map);
  if (map.signature != validSignature)
    fault(CUDA_ERROR_ILLEGAL_INSTRUCTION, "the operand does not point at an encoded tensor map");
  return map;
}

/// Wide enough for a row past the greatest coordinate.
using Position = std::array<int64_t, TensorMap::maxRank>;

static void checkWindow(const TensorMap &map, const Position &start,
                        const TensorMap::Offsets &offsets) {
  for (unsigned axis = 1; axis + 1 < map.rank; ++axis) {
    const TensorMap::Window &window = map.windows[axis - 1];
    int64_t last = map.extents[axis] - 1 + window.upper;
    if (start[axis] < window.lower || start[axis] > last)
      fault(CUDA_ERROR_ILLEGAL_INSTRUCTION,
            "coordinate {} of dimension {} is outside the im2col corners, {} to {}", start[axis],
            axis, window.lower, last);
    if (offsets[axis - 1] >> windowBits(map.rank))
      undefined("im2col offset {} of dimension {} does not fit in {} bits", offsets[axis - 1], axis,
                windowBits(map.rank));
  }
}

/// Moves to the next window: along a row, then to the next row, plane and image.
static void nextWindow(const TensorMap &map, Position &start) {
  for (unsigned axis = 1; axis + 1 < map.rank; ++axis) {
    const TensorMap::Window &window = map.windows[axis - 1];
    if ((start[axis] += window.stride) < static_cast<int64_t>(map.extents[axis]) + window.upper)
      return;
    start[axis] = window.lower;
  }
  ++start[map.rank - 1];
}

static void nextRow(const TensorMap &map, const TensorMap::Coordinates &corner, Position &at) {
  for (unsigned axis = 1; axis < map.rank; ++axis) {
    if (++at[axis] < int64_t{corner[axis]} + map.box[axis])
      return;
    at[axis] = corner[axis];
  }
}

GlobalBox TensorMap::locateBox(const Coordinates &corner, const Offsets &offsets, Block &block,
                               Access access) const {
  const int64_t element = strides[0];
  if (corner[0] * element % 16 != 0)
    fault(CUDA_ERROR_ILLEGAL_INSTRUCTION,
          "innermost coordinate {} is not at a multiple of 16 bytes", corner[0]);
  if (access == Access::Write && std::ranges::min(corner) < 0)
    fault(CUDA_ERROR_ILLEGAL_INSTRUCTION, "a tensor store cannot start at coordinate {}",
          std::ranges::min(corner));
  Position at;
  std::ranges::copy(corner, at.begin());
  if (isIm2col)
    checkWindow(*this, at, offsets);

  const uint64_t rows = uint64_t{box[1]} * box[2] * box[3] * box[4], rowBytes = box[0] * element;
  if (rows * rowBytes >> sharedRankShift)
    fault(CUDA_ERROR_ILLEGAL_ADDRESS, "a box of {} bytes exceeds shared memory", rows * rowBytes);
  GlobalBox located{.size = static_cast<uint32_t>(rows * rowBytes)};
  const int64_t first = std::max(corner[0], 0);
  const int64_t last = std::min<int64_t>(int64_t{corner[0]} + box[0], extents[0]);
  for (uint32_t row = 0; row < rows && first < last; ++row) {
    uint64_t start = address + first * element;
    bool inside = true;
    for (uint32_t axis = 1; axis < rank; ++axis) {
      uint64_t coordinate = at[axis] + (axis + 1 < rank ? offsets[axis - 1] : 0);
      inside &= coordinate < extents[axis];
      start += coordinate * strides[axis];
    }
    uint32_t size = (last - first) * element;
    if (inside)
      located.runs.push_back({block.findGlobal(start, size, access).at(start),
                              static_cast<uint32_t>(row * rowBytes + (first - corner[0]) * element),
                              size});
    if (isIm2col)
      nextWindow(*this, at);
    else
      nextRow(*this, corner, at);
  }
  return located;
}

} // namespace warpsmith::sim
