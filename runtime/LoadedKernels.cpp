#include "runtime/LoadedKernels.h"

#include <fmt/ranges.h>

namespace warpsmith::runtime {

/// A later card can have less shared memory than the target it otherwise serves: 8.6 against 8.0.
static const Kernel *findOversizedKernel(const TargetPlan &plan, const Device &device) {
  for (const Kernel &kernel : plan.kernels)
    if (kernel.resources.staticShared > device.sharedBytesPerBlock - kernel.dynamicShared)
      return &kernel;
  return nullptr;
}

[[noreturn]] static void refuseCard(const Manifest &manifest, const Device &device) {
  std::vector<std::string> targets;
  for (const TargetPlan &plan : manifest.targets) {
    targets.push_back(plan.target);
    const Target *target = findTarget(plan.target);
    const Kernel *oversized = findOversizedKernel(plan, device);
    if (target && target->ptxFit(device.capability) && oversized)
      targets.back() +=
          fmt::format(" (where {} needs {} bytes of dynamic shared memory, and the card has {})",
                      oversized->name, oversized->dynamicShared,
                      device.sharedBytesPerBlock - oversized->resources.staticShared);
  }
  const Target *best = bestTarget(device.capability);
  refuse("{} (compute capability {}) cannot run this bundle, which was compiled for {}{}",
         device.name, device.capability.str(), fmt::join(targets, ", "),
         best ? fmt::format("; compile it with --target {}", best->name) : "");
}

TargetChoice chooseTarget(const Manifest &manifest, const Device &device) {
  for (CodeKind code : {CodeKind::Cubin, CodeKind::Ptx}) {
    const TargetPlan *best = nullptr;
    std::optional<int> bestFit;
    for (const TargetPlan &plan : manifest.targets) {
      // A newer release may have compiled for a target that this one has not heard of.
      const Target *target = findTarget(plan.target);
      if (!target || findOversizedKernel(plan, device))
        continue;
      std::optional<int> fit = code == CodeKind::Cubin ? target->cubinFit(device.capability)
                                                       : target->ptxFit(device.capability);
      if (fit > bestFit)
        best = &plan, bestFit = fit;
    }
    if (best)
      return {best, code};
  }
  refuseCard(manifest, device);
}

LoadedKernels::LoadedKernels(const Bundle &bundle, TargetChoice choice, const Device &device)
    : device(device) {
  constexpr int64_t portableClusterSize = 8;
  const Driver &driver = device.driver;
  CodeKind kind = driver.executesPtx ? CodeKind::Ptx : choice.code;
  Device::Scope scope(device);
  for (const Kernel &kernel : choice.plan->kernels) {
    CUmodule module = loadModule(bundle.readCode(*choice.plan, kernel, kind), kernel);
    std::string action = fmt::format("preparing kernel '{}'", kernel.name);
    // Under lazy loading this call loads the code, which a first run inside a capture must not.
    CUfunction &function = functions.emplace_back();
    driver.check(driver.moduleGetFunction(&function, module, kernel.name.c_str()), action);
    if (kernel.dynamicShared > 0)
      driver.check(driver.funcSetAttribute(function,
                                           CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                           kernel.dynamicShared),
                   action);
    if (kernel.clusterSize > portableClusterSize)
      driver.check(
          driver.funcSetAttribute(function, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1),
          action);
  }
  if (!driver.funcGetParamInfo)
    return;
  for (const Operation &operation : choice.plan->operations)
    for (const Variant &variant : operation.variants)
      for (const Step &step : variant.steps)
        if (const auto *launch = std::get_if<Launch>(&step))
          checkArguments(*choice.plan, operation, *launch);
}

static size_t sizeOf(const Argument &argument) {
  if (const auto *scalar = std::get_if<Scalar>(&argument))
    return byteSize(scalar->type, 1);
  return std::holds_alternative<Pointer>(argument) ? sizeof(CUdeviceptr) : sizeof(CUtensorMap);
}

/// The driver reads as many bytes as the code declares, whatever it is given. Only a failed call
/// would tell that the code has further parameters, and compute-sanitizer would report that call
/// on every load, so those are left to the null that ends a launch's arguments.
void LoadedKernels::checkArguments(const TargetPlan &plan, const Operation &operation,
                                   const Launch &launch) const {
  const std::string &kernel = plan.kernels[launch.kernel].name;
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

CUmodule LoadedKernels::loadModule(const std::string &code, const Kernel &kernel) {
  char log[4096] = {};
  CUjit_option options[] = {CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  void *values[] = {log, reinterpret_cast<void *>(sizeof log - 1)};
  CUmodule module;
  if (CUresult result = device.driver.moduleLoadDataEx(&module, code.c_str(), std::size(options),
                                                       options, values))
    throw DeviceError(fmt::format("loading kernel '{}' on {} failed: {}{}{}", kernel.name,
                                  device.name, device.driver.describe(result), *log ? "\n" : "",
                                  log));
  return modules.emplace_back(module, Unload{&device}).get();
}

void LoadedKernels::Unload::operator()(CUmodule module) const {
  device->releaseQuietly([&] { device->driver.moduleUnload(module); });
}

} // namespace warpsmith::runtime
