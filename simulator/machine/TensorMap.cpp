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

TensorMap TensorMap::encode(CUtensorMapDataType type, uint32_t rank, uint64_t address,
                            const uint64_t *extents, const uint64_t *outerStrides,
                            const uint32_t *box, const uint32_t *elementStrides,
                            CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                            CUtensorMapFloatOOBfill fill) {
  require(rank >= 1 && rank <= maxRank, "rank {} is not 1 to {}", rank, maxRank);
  require(extents && box && elementStrides && (rank == 1 || outerStrides), "an array is null");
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
    require(box[axis] >= 1 && box[axis] <= 256, "box extent {} of dimension {} is not 1 to 256",
            box[axis], axis);
    requireSimulated(elementStrides[axis] == 1, "element strides other than 1");
    map.extents[axis] = extents[axis];
    map.box[axis] = box[axis];
    if (axis == 0)
      continue;
    uint64_t stride = map.strides[axis] = outerStrides[axis - 1];
    require(stride % 16 == 0 && stride < uint64_t{1} << 40,
            "stride {} of dimension {} is not a multiple of 16 bytes below 2^40", stride, axis);
  }
  uint64_t rowBytes = map.box[0] * map.strides[0];
  require(rowBytes % 16 == 0, "a box row of {} bytes is not a multiple of 16", rowBytes);
  if (swizzle != CU_TENSOR_MAP_SWIZZLE_NONE) {
    require(rowBytes <= map.swizzleSpan, "a box row of {} bytes exceeds the swizzle's {}", rowBytes,
            map.swizzleSpan);
    requireSimulated(rowBytes == map.swizzleSpan, "box rows narrower than their swizzle");
  }
  return map;
}

TensorMap TensorMap::decode(const std::byte *bytes) {
  TensorMap map;
  std::memcpy(&map, bytes, sizeof map);
  if (map.signature != validSignature)
    fault(CUDA_ERROR_ILLEGAL_INSTRUCTION, "the operand does not point at an encoded tensor map");
  return map;
}

GlobalBox TensorMap::locateBox(const Coordinates &corner, Block &block, Access access) const {
  const int64_t element = strides[0];
  if (corner[0] * element % 16 != 0)
    fault(CUDA_ERROR_ILLEGAL_INSTRUCTION,
          "innermost coordinate {} is not at a multiple of 16 bytes", corner[0]);
  if (access == Access::Write && std::ranges::min(corner) < 0)
    fault(CUDA_ERROR_ILLEGAL_INSTRUCTION, "a tensor store cannot start at coordinate {}",
          std::ranges::min(corner));

  const uint64_t rows = uint64_t{box[1]} * box[2] * box[3] * box[4], rowBytes = box[0] * element;
  if (rows * rowBytes >> sharedRankShift)
    fault(CUDA_ERROR_ILLEGAL_ADDRESS, "a box of {} bytes exceeds shared memory", rows * rowBytes);
  GlobalBox located{.size = static_cast<uint32_t>(rows * rowBytes)};
  const int64_t first = std::max(corner[0], 0);
  const int64_t last = std::min<int64_t>(int64_t{corner[0]} + box[0], extents[0]);
  for (uint32_t row = 0; row < rows && first < last; ++row) {
    uint64_t start = address + first * element;
    bool inside = true;
    for (uint32_t axis = 1, rest = row; axis < rank; rest /= box[axis++]) {
      uint64_t coordinate = int64_t{corner[axis]} + rest % box[axis];
      inside &= coordinate < extents[axis];
      start += coordinate * strides[axis];
    }
    uint32_t size = (last - first) * element;
    if (inside)
      located.runs.push_back({block.findGlobal(start, size, access).at(start),
                              static_cast<uint32_t>(row * rowBytes + (first - corner[0]) * element),
                              size});
  }
  return located;
}

} // namespace warpsmith::sim
