#include "runtime/TensorMaps.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <climits>

namespace warpsmith::runtime {

/// A copy only moves bits, so types that the driver lacks travel as integers of their width.
static CUtensorMapDataType tensorMapType(ElementType type) {
  switch (type) {
  case ElementType::F16:
    return CU_TENSOR_MAP_DATA_TYPE_FLOAT16;
  case ElementType::BF16:
    return CU_TENSOR_MAP_DATA_TYPE_BFLOAT16;
  case ElementType::F32:
    return CU_TENSOR_MAP_DATA_TYPE_FLOAT32;
  case ElementType::F64:
    return CU_TENSOR_MAP_DATA_TYPE_FLOAT64;
  case ElementType::I16:
  case ElementType::U16:
    return CU_TENSOR_MAP_DATA_TYPE_UINT16;
  case ElementType::I32:
    return CU_TENSOR_MAP_DATA_TYPE_INT32;
  case ElementType::U32:
    return CU_TENSOR_MAP_DATA_TYPE_UINT32;
  case ElementType::I64:
    return CU_TENSOR_MAP_DATA_TYPE_INT64;
  case ElementType::U64:
    return CU_TENSOR_MAP_DATA_TYPE_UINT64;
  default:
    return CU_TENSOR_MAP_DATA_TYPE_UINT8;
  }
}

static CUtensorMapSwizzle swizzleMode(int64_t bytes) {
  return bytes == 128  ? CU_TENSOR_MAP_SWIZZLE_128B
         : bytes == 64 ? CU_TENSOR_MAP_SWIZZLE_64B
         : bytes == 32 ? CU_TENSOR_MAP_SWIZZLE_32B
                       : CU_TENSOR_MAP_SWIZZLE_NONE;
}

static CUtensorMapL2promotion promotionMode(int64_t bytes) {
  return bytes == 256   ? CU_TENSOR_MAP_L2_PROMOTION_L2_256B
         : bytes == 128 ? CU_TENSOR_MAP_L2_PROMOTION_L2_128B
         : bytes == 64  ? CU_TENSOR_MAP_L2_PROMOTION_L2_64B
                        : CU_TENSOR_MAP_L2_PROMOTION_NONE;
}

/// On Blackwell, the driver's map of a tensor that is not dense, in an allocation of under 128 KiB,
/// can make illegal accesses. NVIDIA's remedy (the release notes of driver 595.71.05) is to clear
/// one bit, which does a dense tensor no harm. No driver is known to be free of the fault.
static void repairSmallMap(const Device &device, CUtensorMap &encoded, uint64_t bytes) {
  bool isBlackwell = device.capability.major >= 10 && device.capability.major <= 12;
  if (isBlackwell && !device.driver.executesPtx && bytes < 128 << 10)
    encoded.opaque[1] &= ~(uint64_t{1} << 21);
}

CUtensorMap encodeTensorMap(const Device &device, const TensorMap &map, const Bindings &bindings,
                            CUdeviceptr base, int64_t bufferBytes) {
  size_t rank = map.extents.size();
  // The driver wants an array of strides even for rank 1, which has none.
  cuuint64_t extents[TensorMap::maxRank] = {}, strides[TensorMap::maxRank] = {};
  cuuint32_t box[TensorMap::maxRank] = {}, elementStrides[TensorMap::maxRank] = {1, 1, 1, 1, 1};
  for (size_t axis = 0; axis < rank; ++axis) {
    extents[axis] = bindings[map.extents[axis]];
    if (axis + 1 < rank)
      strides[axis] = bindings[map.byteStrides[axis]];
  }
  std::ranges::copy(map.box, box);

  CUtensorMap encoded{};
  // The driver cannot describe an empty tensor, and a kernel has nothing to copy from one.
  if (std::find(extents, extents + rank, 0) != extents + rank)
    return encoded;
  std::vector<int> lower, upper;
  // A corner that is too far out must stay so, for the driver to refuse it.
  auto corner = [&](ExprId id) { return std::clamp<int64_t>(bindings[id], INT_MIN, INT_MAX); };
  for (size_t axis = 1; const TensorMap::Window &window : map.windows) {
    lower.push_back(corner(window.lower));
    upper.push_back(corner(window.upper));
    if (lower.back() >= static_cast<int64_t>(extents[axis]) + upper.back())
      return encoded;
    elementStrides[axis++] = window.stride;
  }
  auto spanOf = [&](size_t axes) {
    uint64_t bytes = extents[0] * byteSize(map.type, 1);
    for (size_t axis = 1; axis < axes; ++axis)
      bytes += (extents[axis] - 1) * strides[axis - 1];
    return bytes;
  };
  // Clamp the batch to the matrices that lie wholly inside the buffer. A plan may overcount them,
  // as one at every stride up to the buffer's end.
  if (map.windows.empty() && rank == 3 && strides[1] > 0)
    if (int64_t room = bufferBytes - bindings[map.base.offset] - spanOf(2); room >= 0)
      extents[2] = std::min<uint64_t>(extents[2], room / strides[1] + 1);

  auto encode = [&](auto entryPoint, auto... shape) {
    return entryPoint(&encoded, tensorMapType(map.type), rank, reinterpret_cast<void *>(base),
                      extents, strides, shape..., elementStrides, CU_TENSOR_MAP_INTERLEAVE_NONE,
                      swizzleMode(map.swizzleBytes), promotionMode(map.l2PromotionBytes),
                      CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  };
  CUresult result = map.windows.empty() ? encode(device.driver.tensorMapEncodeTiled, box)
                                        : encode(device.driver.tensorMapEncodeIm2col, lower.data(),
                                                 upper.data(), box[0], box[1]);
  if (result != CUDA_SUCCESS)
    device.driver.fail(
        result,
        fmt::format("encoding a tensor map at {:#x} with extents [{}] and byte strides [{}]{}",
                    base, fmt::join(extents, extents + rank, ", "),
                    fmt::join(strides, strides + rank - 1, ", "),
                    lower.empty() ? "" : fmt::format(", between corners {} and {}", lower, upper)));

  // The allocation's size is not known, but it holds both the tensor and the buffer.
  repairSmallMap(device, encoded, std::min<uint64_t>(spanOf(rank), bufferBytes));
  return encoded;
}

} // namespace warpsmith::runtime
