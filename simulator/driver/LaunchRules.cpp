#include "simulator/driver/LaunchRules.h"

#include "simulator/Fault.h"
#include "simulator/driver/Settings.h"

#include <algorithm>
#include <cstring>

namespace warpsmith::sim {

namespace {

constexpr uint32_t maxParameterBytes = 32764;

std::string str(const Extent &extent) {
  return fmt::format("{}x{}x{}", extent[0], extent[1], extent[2]);
}

bool fits(const Extent &extent, const Extent &limit) {
  return std::ranges::equal(extent, limit,
                            [](uint32_t size, uint32_t most) { return size >= 1 && size <= most; });
}

const CUlaunchAttributeValue *findAttribute(const CUlaunchConfig &config, CUlaunchAttributeID id) {
  for (const CUlaunchAttribute &attribute : std::span(config.attrs, config.numAttrs))
    if (attribute.id == id)
      return &attribute.value;
  return nullptr;
}

void checkBlock(const Extent &block, const ptx::LaunchBounds &bounds) {
  if (!fits(block, {1024, 1024, 64}) || ptx::volume(block) > Target::maxThreadsPerBlock)
    fault(CUDA_ERROR_INVALID_VALUE, "a block cannot have {} threads", str(block));
  if (bounds.requiredThreads && block != *bounds.requiredThreads)
    fault(CUDA_ERROR_INVALID_VALUE, "a block of {} threads breaks .reqntid {}", str(block),
          str(*bounds.requiredThreads));
  if (bounds.maxThreads && ptx::volume(block) > ptx::volume(*bounds.maxThreads))
    fault(CUDA_ERROR_INVALID_VALUE, "a block of {} threads breaks .maxntid {}", str(block),
          str(*bounds.maxThreads));
}

Extent chooseCluster(const Function &function, const CUlaunchConfig &config, const Extent &grid) {
  const ptx::LaunchBounds &bounds = function.kernel.bounds;
  std::optional<Extent> cluster = bounds.requiredCluster;
  if (const auto *value = findAttribute(config, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)) {
    Extent asked{value->clusterDim.x, value->clusterDim.y, value->clusterDim.z};
    if (cluster && cluster != asked)
      fault(CUDA_ERROR_INVALID_CLUSTER_SIZE, "a cluster of {} breaks .reqnctapercluster {}",
            str(asked), str(*cluster));
    cluster = asked;
  }
  if (!cluster && bounds.needsCluster)
    fault(CUDA_ERROR_INVALID_CLUSTER_SIZE, "the kernel is .explicitcluster, but no size is given");
  if (!cluster)
    return {1, 1, 1};

  if (!function.card.has(Feature::Clusters))
    fault(CUDA_ERROR_INVALID_CLUSTER_SIZE, "{}", whyLacks(function.card, Feature::Clusters));
  uint32_t most = function.allowsLargeClusters ? 16 : 8;
  if (!fits(*cluster, {most, most, most}) || ptx::volume(*cluster) > most)
    fault(CUDA_ERROR_INVALID_CLUSTER_SIZE, "a cluster of {} is not 1 to {} blocks", str(*cluster),
          most);
  if (!std::ranges::equal(grid, *cluster,
                          [](uint32_t all, uint32_t part) { return all % part == 0; }))
    fault(CUDA_ERROR_INVALID_CLUSTER_SIZE, "a cluster of {} does not divide a grid of {}",
          str(*cluster), str(grid));
  return *cluster;
}

/// What ptxas gives each thread of a kernel that uses setmaxnreg: all that its bounds allow.
uint32_t startingRegisters(const ptx::LaunchBounds &bounds, const Extent &block) {
  uint64_t threads = (ptx::volume(block) + warpSize - 1) / warpSize * warpSize;
  if (bounds.maxRegisters)
    return *bounds.maxRegisters;
  if (bounds.maxThreads)
    threads = std::max(threads, ptx::volume(*bounds.maxThreads));
  return std::min<uint64_t>(Target::registersPerSm / threads / bounds.minBlocksPerSm / 8 * 8, 256);
}

} // namespace

std::vector<std::byte> packParameters(const Kernel &kernel, void **arguments, void **extra) {
  if (kernel.parameterBytes > maxParameterBytes)
    fault(CUDA_ERROR_INVALID_VALUE, "{} bytes of parameters exceed the limit of {}",
          kernel.parameterBytes, maxParameterBytes);
  if (extra)
    fault(CUDA_ERROR_NOT_SUPPORTED, "the simulator takes arguments only as an array of pointers");
  std::vector<std::byte> bytes(kernel.parameterBytes, std::byte{poisonByte});
  for (size_t i = 0; i < kernel.parameters.size(); ++i) {
    if (!arguments || !arguments[i])
      fault(CUDA_ERROR_INVALID_VALUE, "argument {} is missing", i);
    std::memcpy(bytes.data() + kernel.parameters[i].offset, arguments[i],
                kernel.parameters[i].size);
  }
  return bytes;
}

Launch prepareLaunch(const Function &function, const CUlaunchConfig &config, void **arguments,
                     void **extra, GlobalMemory &memory) {
  const Kernel &kernel = function.kernel;
  Extent grid{config.gridDimX, config.gridDimY, config.gridDimZ};
  Extent block{config.blockDimX, config.blockDimY, config.blockDimZ};
  if (!fits(grid, {INT32_MAX, 65535, 65535}))
    fault(CUDA_ERROR_INVALID_VALUE, "a grid cannot have {} blocks", str(grid));
  checkBlock(block, kernel.bounds);
  if (int64_t bytes = int64_t{config.sharedMemBytes} + kernel.staticSharedBytes;
      bytes > function.card.sharedBytesPerBlock)
    fault(CUDA_ERROR_INVALID_VALUE, "{} bytes of shared memory exceed the {} that {} gives a block",
          bytes, function.card.sharedBytesPerBlock, function.card.name);
  if (config.sharedMemBytes > function.maxDynamicSharedBytes)
    fault(CUDA_ERROR_INVALID_VALUE,
          "{} bytes of dynamic shared memory exceed the kernel's attribute of {}",
          config.sharedMemBytes, function.maxDynamicSharedBytes);

  return {.kernel = kernel,
          .memory = memory,
          .grid = grid,
          .block = block,
          .cluster = chooseCluster(function, config, grid),
          .dynamicSharedBytes = config.sharedMemBytes,
          .registersPerThread = startingRegisters(kernel.bounds, block),
          .parameters = packParameters(kernel, arguments, extra),
          .smCount = smCountSetting(),
          .seed = seedSetting()};
}

bool isDependentLaunch(const Function &function, const CUlaunchConfig &config) {
  const auto *value = findAttribute(config, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
  return value && value->programmaticStreamSerializationAllowed &&
         function.card.has(Feature::GridDependency);
}

} // namespace warpsmith::sim
