#include "runtime/LoadedKernels.h"

#include "support/Text.h"

namespace warpsmith::runtime {

namespace {

/// The driver or the context cannot take this code, but may take another of the bundle's.
class Unsuitable : public Error {
public:
  using Error::Error;
};

} // namespace

/// An explanation if the driver is for an earlier CUDA than the bundle's ptxas.
static std::optional<std::string> whyTooOld(const Driver &driver, const Manifest &manifest) {
  int version = 0;
  std::optional<int64_t> major = parseCount(before(manifest.ptxasVersion, "."));
  std::optional<int64_t> minor = parseCount(before(after(manifest.ptxasVersion, "."), "."));
  if (!driver.driverGetVersion || driver.driverGetVersion(&version) != CUDA_SUCCESS || !major ||
      !minor)
    return std::nullopt;
  std::pair<int64_t, int64_t> own{version / 1000, version % 1000 / 10};
  if (own >= std::pair(*major, *minor))
    return std::nullopt;
  return fmt::format(
      "the NVIDIA driver is for CUDA {0}.{1}, and the bundle was built with ptxas {2}; install a "
      "driver for CUDA {3}.{4} or later, or compile again with --ptxas naming that of CUDA {0}.{1}",
      own.first, own.second, manifest.ptxasVersion, *major, *minor);
}

LaunchConfig::LaunchConfig(const Kernel &kernel, std::array<unsigned, 3> grid, CUstream stream,
                           bool isDependent)
    : CUlaunchConfig{.gridDimX = grid[0],
                     .gridDimY = grid[1],
                     .gridDimZ = grid[2],
                     .blockDimX = static_cast<unsigned>(kernel.blockSize),
                     .blockDimY = 1,
                     .blockDimZ = 1,
                     .sharedMemBytes = static_cast<unsigned>(kernel.dynamicShared),
                     .hStream = stream,
                     .attrs = attributes} {
  if (kernel.clusterSize > 1) {
    CUlaunchAttribute &attribute = attributes[numAttrs++];
    attribute.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
    attribute.value.clusterDim = {static_cast<unsigned>(kernel.clusterSize), 1, 1};
  }
  if (isDependent) {
    CUlaunchAttribute &attribute = attributes[numAttrs++];
    attribute.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
    attribute.value.programmaticStreamSerializationAllowed = 1;
  }
}

LoadedKernels::LoadedKernels(const Bundle &bundle, const Device &device) : device(device) {
  Device::Scope scope(device);
  Device::BesideCaptures beside(device);
  std::string obstacle;
  for (TargetChoice next : rankTargets(bundle.manifest, device)) {
    try {
      choice = next;
      load(bundle);
      noteFallback(obstacle);
      return;
    } catch (const Unsuitable &cause) {
      if (obstacle.empty())
        obstacle = cause.what();
      functions.clear();
      modules.clear();
    }
  }
  refuse("none of the bundle's cubins or PTX can be used: {}", obstacle);
}

void LoadedKernels::noteFallback(const std::string &obstacle) {
  const std::string &target = choice.plan->target;
  if (!obstacle.empty()) {
    notice = fmt::format("the driver {} for {}, as the bundle's best code cannot be used: {}",
                         choice.code == CodeKind::Ptx ? "compiled the PTX" : "loaded the cubins",
                         target, obstacle);
  } else if (choice.code == CodeKind::Ptx) {
    const Target *best = bestTarget(device.capability);
    notice = fmt::format(
        "no cubin in the bundle fits {} (compute capability {}), so the driver compiled the PTX "
        "for {}{}",
        device.name, device.capability.str(), target,
        best ? fmt::format("; --target {} would load sooner and may run faster", best->name) : "");
  }
}

void LoadedKernels::load(const Bundle &bundle) {
  constexpr int64_t portableClusterSize = 8;
  const Driver &driver = device.driver;
  for (const Kernel &kernel : choice.plan->kernels) {
    CUfunction function = functions.emplace_back(loadFunction(bundle, kernel));
    std::string action = fmt::format("preparing kernel '{}'", kernel.name);
    if (kernel.dynamicShared > 0)
      driver.check(driver.funcSetAttribute(function,
                                           CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                           kernel.dynamicShared),
                   action);
    if (kernel.clusterSize > portableClusterSize)
      driver.check(
          driver.funcSetAttribute(function, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1),
          action);
    checkClusterFits(functions.size() - 1, nullptr, device.smCount);
  }
  if (!driver.funcGetParamInfo)
    return;
  for (const Operation &operation : choice.plan->operations)
    for (const Variant &variant : operation.variants)
      for (const Step &step : variant.steps)
        if (const auto *launch = std::get_if<Launch>(&step))
          checkArguments(operation, *launch);
}

void LoadedKernels::checkClusterFits(size_t index, CUstream stream, int smCount) const {
  const Kernel &kernel = choice.plan->kernels[index];
  if (kernel.clusterSize == 1 || !device.driver.occupancyMaxActiveClusters)
    return;
  LaunchConfig config(kernel, {static_cast<unsigned>(kernel.clusterSize), 1, 1}, stream);
  int clusters = 0;
  CUresult result = device.driver.occupancyMaxActiveClusters(&clusters, functions[index], &config);
  bool isRefused =
      result == CUDA_SUCCESS ? clusters == 0 : result == CUDA_ERROR_INVALID_CLUSTER_SIZE;
  if (isRefused || kernel.clusterSize > smCount)
    throw Unsuitable(fmt::format(
        "kernel '{}' runs in clusters of {} blocks, which the {} SMs that this {} has on {} cannot "
        "hold; give it more SMs that are scheduled together, or compile for sm_80, which has no "
        "clusters",
        kernel.name, kernel.clusterSize, smCount, stream ? "stream" : "context", device.name));
}

static size_t sizeOf(const Argument &argument) {
  if (const auto *scalar = std::get_if<Scalar>(&argument))
    return byteSize(scalar->type, 1);
  return std::holds_alternative<Pointer>(argument) ? sizeof(CUdeviceptr) : sizeof(CUtensorMap);
}

/// Checks argument sizes against the code, since the driver reads as many bytes as that declares.
/// Missing arguments are left to the null that ends a launch's list: probing for them takes a
/// failing call, which compute-sanitizer would report on every load.
void LoadedKernels::checkArguments(const Operation &operation, const Launch &launch) const {
  const std::string &kernel = choice.plan->kernels[launch.kernel].name;
  for (size_t i = 0; i < launch.arguments.size(); ++i) {
    size_t offset = 0, size = 0;
    CUresult result = device.driver.funcGetParamInfo(functions[launch.kernel], i, &offset, &size);
    if (result == CUDA_ERROR_NOT_SUPPORTED)
      return;
    if (result == CUDA_ERROR_INVALID_VALUE)
      refuse("the manifest is damaged: '{}' gives {} arguments to kernel '{}', which takes {}",
             operation.name, launch.arguments.size(), kernel, i);
    device.driver.check(result, "asking for a kernel's parameters");
    if (size != sizeOf(launch.arguments[i]))
      refuse("the manifest is damaged: '{}' gives {} bytes as argument {} of kernel '{}', which "
             "takes {}",
             operation.name, sizeOf(launch.arguments[i]), i, kernel, size);
  }
}

CUfunction LoadedKernels::loadFunction(const Bundle &bundle, const Kernel &kernel) {
  const Driver &driver = device.driver;
  std::string code =
      bundle.readCode(*choice.plan, kernel, driver.executesPtx ? CodeKind::Ptx : choice.code);
  char log[4096] = {};
  CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  void *values[] = {log, reinterpret_cast<void *>(sizeof log - 1)};
  CUmodule module;
  CUfunction function = nullptr;
  CUresult result =
      driver.moduleLoadDataEx(&module, code.c_str(), std::size(options), options, values);
  if (result == CUDA_SUCCESS) {
    modules.push_back(device.own(module, driver.moduleUnload));
    // Force lazily loaded code to load now, since a first run inside a capture could not load it.
    result = driver.moduleGetFunction(&function, module, kernel.name.c_str());
  }
  if (result == CUDA_SUCCESS)
    return function;

  std::string failure = fmt::format("loading kernel '{}' on {} failed: {}{}{}", kernel.name,
                                    device.name, driver.describe(result), *log ? "\n" : "", log);
  // Drivers give various errors for an image from a later toolkit, so compare the versions.
  if (std::optional<std::string> why = whyTooOld(driver, bundle.manifest);
      why && result != CUDA_ERROR_OUT_OF_MEMORY)
    throw Unsuitable(fmt::format("{} ({})", *why, failure));
  throw DeviceError(failure);
}

} // namespace warpsmith::runtime
