// The simulator's side of the driver table. Every call runs to completion under one lock, so
// streams need no state, and a launch returns its own fault.

#include "runtime/Driver.h"
#include "simulator/Fault.h"
#include "simulator/driver/Graphs.h"
#include "simulator/driver/Settings.h"
#include "simulator/machine/TensorMap.h"

#include <chrono>
#include <deque>
#include <map>
#include <mutex>

namespace warpsmith::sim {

namespace {

using Clock = std::chrono::steady_clock;

/// A card, which is also its own primary context.
struct Device {
  const Target &target;
  CUdevice ordinal;
};

struct State {
  std::mutex mutex;
  std::deque<Device> devices;
  GlobalMemory memory;
  Graphs graphs{memory};
  /// The address on the device of each allocation that the host can reach too.
  std::map<void *, CUdeviceptr> mapped;
  uint64_t launches = 0;
  /// The first launch that a dependent launch would not wait for.
  uint64_t chainStart = 1;
};

State &state() {
  // Never destroyed, because other static objects may unload modules at exit.
  static State &instance = *new State;
  return instance;
}

thread_local std::vector<Device *> contexts;
thread_local std::string lastFault;

template <typename T>
T &required(T *pointer) {
  if (!pointer)
    fault(CUDA_ERROR_INVALID_VALUE, "an argument is null");
  return *pointer;
}

template <typename T, typename Handle>
T &fromHandle(Handle handle) {
  return required(reinterpret_cast<T *>(handle));
}

Device &deviceAt(CUdevice ordinal) {
  if (static_cast<size_t>(ordinal) >= state().devices.size())
    fault(CUDA_ERROR_INVALID_DEVICE, "there is no simulated device {}", ordinal);
  return state().devices[ordinal];
}

Device &currentDevice() {
  if (contexts.empty())
    fault(CUDA_ERROR_INVALID_CONTEXT, "the calling thread has no current context");
  return *contexts.back();
}

GlobalMemory &memory() {
  currentDevice();
  return state().memory;
}

Graphs &graphs() {
  currentDevice();
  return state().graphs;
}

/// Anything but a dependent launch waits for all the kernels before it.
void finishEarlierKernels() { state().chainStart = state().launches + 1; }

std::span<std::byte> deviceBytes(CUdeviceptr address, size_t size, Access access) {
  finishEarlierKernels();
  return {size ? memory().bytes(address, size, access) : nullptr, size};
}

int deviceAttribute(const Target &target, CUdevice_attribute attribute) {
  switch (attribute) {
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
    return target.capability.major;
  case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
    return target.capability.minor;
  case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
    return smCountSetting();
  case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
    return target.sharedBytesPerBlock;
  default:
    fault(CUDA_ERROR_NOT_SUPPORTED, "device attribute {} is not simulated", int(attribute));
  }
}

/// One function for each member of the table.
namespace entry {

void init(unsigned) {}
void getErrorName(CUresult code, const char **name) { required(name) = errorText(code).name; }
void getErrorString(CUresult code, const char **text) { required(text) = errorText(code).meaning; }
void deviceGetCount(int *count) { required(count) = state().devices.size(); }
void deviceGet(CUdevice *device, int ordinal) { required(device) = deviceAt(ordinal).ordinal; }

void deviceGetName(char *name, int size, CUdevice device) {
  std::snprintf(&required(name), std::max(size, 0), "Simulated %s",
                deviceAt(device).target.name.c_str());
}

void deviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
  required(value) = deviceAttribute(deviceAt(device).target, attribute);
}

void primaryCtxRetain(CUcontext *context, CUdevice device) {
  required(context) = reinterpret_cast<CUcontext>(&deviceAt(device));
}

void primaryCtxRelease(CUdevice device) { deviceAt(device); }

void ctxGetCurrent(CUcontext *context) {
  required(context) = contexts.empty() ? nullptr : reinterpret_cast<CUcontext>(contexts.back());
}

void ctxGetDevice(CUdevice *device) { required(device) = currentDevice().ordinal; }
void ctxPushCurrent(CUcontext context) { contexts.push_back(&fromHandle<Device>(context)); }

void ctxPopCurrent(CUcontext *context) {
  Device &popped = currentDevice();
  contexts.pop_back();
  if (context)
    *context = reinterpret_cast<CUcontext>(&popped);
}

void moduleLoadDataEx(CUmodule *handle, const void *image, unsigned, CUjit_option *, void **) {
  std::string text = &fromHandle<const char>(image);
  if (text.starts_with("\177ELF"))
    fault(CUDA_ERROR_INVALID_IMAGE, "the simulator runs PTX, not cubins");
  CUmodule &result = required(handle);
  result =
      reinterpret_cast<CUmodule>(new Module(std::move(text), currentDevice().target, memory()));
}

void moduleUnload(CUmodule module) { delete &fromHandle<Module>(module); }

void moduleGetFunction(CUfunction *function, CUmodule module, const char *name) {
  required(function) =
      reinterpret_cast<CUfunction>(&fromHandle<Module>(module).function(&required(name)));
}

void funcGetAttribute(int *, CUfunction_attribute attribute, CUfunction) {
  fault(CUDA_ERROR_NOT_SUPPORTED, "function attribute {} is not simulated", int(attribute));
}

void funcGetParamInfo(CUfunction handle, size_t index, size_t *offset, size_t *size) {
  const Kernel &kernel = fromHandle<Function>(handle).kernel;
  if (index >= kernel.parameters.size())
    fault(CUDA_ERROR_INVALID_VALUE, "kernel {} has no parameter {}", kernel.name, index);
  required(offset) = kernel.parameters[index].offset;
  if (size)
    *size = kernel.parameters[index].size;
}

void funcSetAttribute(CUfunction handle, CUfunction_attribute attribute, int value) {
  Function &function = fromHandle<Function>(handle);
  if (attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) {
    int64_t most = function.card.sharedBytesPerBlock - function.kernel.staticSharedBytes;
    if (value < 0 || value > most)
      fault(CUDA_ERROR_INVALID_VALUE,
            "kernel {} asks for {} bytes of dynamic shared memory; {} has {}", function.kernel.name,
            value, function.card.name, most);
    function.maxDynamicSharedBytes = value;
  } else if (attribute == CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED) {
    function.allowsLargeClusters = value;
  } else if (attribute != CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT) {
    fault(CUDA_ERROR_NOT_SUPPORTED, "function attribute {} is not simulated", int(attribute));
  }
}

void launchKernelEx(const CUlaunchConfig *config, CUfunction handle, void **arguments,
                    void **extra) {
  const Function &function = fromHandle<Function>(handle);
  inKernel(function.kernel.name, [&] {
    Launch launch = prepareLaunch(function, required(config), arguments, extra, memory());
    if (!isDependentLaunch(function, *config))
      finishEarlierKernels();
    launch.number = ++state().launches;
    launch.chainStart = state().chainStart;
    launch.run(threadsSetting());
  });
}

/// Checks that the card has TMA, and that `result` can hold a map.
void *tensorMapStorage(CUtensorMap *result) {
  if (const Target &target = currentDevice().target; !target.has(Feature::Tma))
    fault(CUDA_ERROR_NOT_SUPPORTED, "{}", whyLacks(target, Feature::Tma));
  if (!result || reinterpret_cast<uintptr_t>(result) % 64 != 0)
    fault(CUDA_ERROR_INVALID_VALUE, "tensor map: the map itself is not aligned to 64 bytes");
  return result;
}

void tensorMapEncodeTiled(CUtensorMap *result, CUtensorMapDataType type, cuuint32_t rank,
                          void *address, const cuuint64_t *extents, const cuuint64_t *outerStrides,
                          const cuuint32_t *box, const cuuint32_t *elementStrides,
                          CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                          CUtensorMapL2promotion, CUtensorMapFloatOOBfill fill) {
  void *storage = tensorMapStorage(result);
  TensorMap map = TensorMap::describe(type, rank, reinterpret_cast<uint64_t>(address), extents,
                                      outerStrides, interleave, swizzle, fill);
  map.makeTiled(box, elementStrides);
  std::memcpy(storage, &map, sizeof map);
}

void tensorMapEncodeIm2col(CUtensorMap *result, CUtensorMapDataType type, cuuint32_t rank,
                           void *address, const cuuint64_t *extents, const cuuint64_t *outerStrides,
                           const int *lower, const int *upper, cuuint32_t channels,
                           cuuint32_t pixels, const cuuint32_t *elementStrides,
                           CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                           CUtensorMapL2promotion, CUtensorMapFloatOOBfill fill) {
  void *storage = tensorMapStorage(result);
  TensorMap map = TensorMap::describe(type, rank, reinterpret_cast<uint64_t>(address), extents,
                                      outerStrides, interleave, swizzle, fill);
  map.makeIm2col(lower, upper, channels, pixels, elementStrides);
  std::memcpy(storage, &map, sizeof map);
}

void memAlloc(CUdeviceptr *address, size_t size) {
  if (size == 0)
    fault(CUDA_ERROR_INVALID_VALUE, "an allocation cannot be empty");
  required(address) = memory().allocate(size);
}

void memFree(CUdeviceptr address) {
  if (address)
    memory().free(address);
}

void memHostAlloc(void **host, size_t size, unsigned) {
  CUdeviceptr address;
  memAlloc(&address, size);
  Allocation &allocation = memory().find(address, size, Access::Write);
  allocation.isHostMemory = true;
  state().mapped[required(host) = allocation.at(address)] = address;
}

void memHostGetDevicePointer(CUdeviceptr *address, void *host, unsigned) {
  if (!state().mapped.contains(host))
    fault(CUDA_ERROR_INVALID_VALUE, "{} is not the start of mapped host memory", host);
  required(address) = state().mapped[host];
}

void memFreeHost(void *host) {
  CUdeviceptr address;
  memHostGetDevicePointer(&address, host, 0);
  state().mapped.erase(host);
  memFree(address);
}

void memcpyHtoD(CUdeviceptr to, const void *from, size_t size) {
  std::copy_n(static_cast<const std::byte *>(from), size,
              deviceBytes(to, size, Access::Write).begin());
}

void memcpyDtoH(void *to, CUdeviceptr from, size_t size) {
  std::ranges::copy(deviceBytes(from, size, Access::Read), static_cast<std::byte *>(to));
}

void memcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream) {
  memcpyDtoH(deviceBytes(to, size, Access::Write).data(), from, size);
}

void memsetD8Async(CUdeviceptr to, unsigned char value, size_t size, CUstream) {
  std::ranges::fill(deviceBytes(to, size, Access::Write), std::byte{value});
}

void streamCreate(CUstream *stream, unsigned) {
  required(stream) = reinterpret_cast<CUstream>(&currentDevice());
}

void streamDestroy(CUstream) {}
void streamSynchronize(CUstream) { finishEarlierKernels(); }

void streamIsCapturing(CUstream, CUstreamCaptureStatus *status) {
  required(status) = CU_STREAM_CAPTURE_STATUS_NONE;
}

void eventCreate(CUevent *event, unsigned) {
  CUevent &result = required(event);
  result = reinterpret_cast<CUevent>(new Clock::time_point);
}

void eventDestroy(CUevent event) { delete &fromHandle<Clock::time_point>(event); }
void eventRecord(CUevent event, CUstream) { fromHandle<Clock::time_point>(event) = Clock::now(); }

void eventElapsedTime(float *milliseconds, CUevent start, CUevent end) {
  auto elapsed = fromHandle<Clock::time_point>(end) - fromHandle<Clock::time_point>(start);
  required(milliseconds) = std::chrono::duration<float, std::milli>(elapsed).count();
}

void graphCreate(CUgraph *graph, unsigned flags) { required(graph) = graphs().create(flags); }
void graphDestroy(CUgraph graph) { graphs().destroy(graph); }
void graphExecDestroy(CUgraphExec executable) { graphs().destroy(executable); }

void graphAddKernelNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *dependencies,
                        size_t count, const CUDA_KERNEL_NODE_PARAMS *parameters) {
  required(node) = graphs().addKernel(graph, required(parameters));
  for (size_t i = 0; i < count; ++i)
    graphs().addEdge(graph, (&required(dependencies)) [i], *node, {});
}

void graphKernelNodeSetAttribute(CUgraphNode node, CUkernelNodeAttrID id,
                                 const CUkernelNodeAttrValue *value) {
  graphs().setAttribute(node, {.id = id, .value = required(value)});
}

void graphAddDependencies(CUgraph graph, const CUgraphNode *from, const CUgraphNode *to,
                          const CUgraphEdgeData *data, size_t count) {
  for (size_t i = 0; i < count; ++i)
    graphs().addEdge(graph, (&required(from))[i], (&required(to))[i],
                     data ? data[i] : CUgraphEdgeData{});
}

void graphInstantiate(CUgraphExec *executable, CUgraph graph, unsigned long long flags) {
  required(executable) = graphs().instantiate(graph, flags);
}

void graphExecKernelNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                  const CUDA_KERNEL_NODE_PARAMS *parameters) {
  graphs().update(executable, node, required(parameters));
}

void graphLaunch(CUgraphExec executable, CUstream) {
  graphs().launch(executable, [](auto... arguments) { launchKernelEx(arguments..., nullptr); });
  finishEarlierKernels();
}

} // namespace entry

void openDevice(const char *spelling, CUdevice *device) {
  const Target &target = parseTarget(&required(spelling));
  std::deque<Device> &devices = state().devices;
  auto found =
      std::ranges::find_if(devices, [&](const Device &open) { return open.target == target; });
  required(device) = found - devices.begin();
  if (found == devices.end())
    devices.push_back({target, *device});
}

CUresult recordFailure() {
  try {
    throw;
  } catch (const Fault &failure) {
    lastFault = failure.what();
    return failure.code;
  } catch (const std::bad_alloc &) {
    lastFault = "the host is out of memory";
    return CUDA_ERROR_OUT_OF_MEMORY;
  } catch (const std::exception &failure) {
    lastFault = failure.what();
    return CUDA_ERROR_INVALID_VALUE;
  }
}

/// `function` as the driver offers it: under the lock, with a result in place of exceptions.
template <auto function, typename... Arguments>
CUresult guarded(Arguments... arguments) {
  try {
    std::lock_guard lock(state().mutex);
    function(arguments...);
    return CUDA_SUCCESS;
  } catch (...) {
    return recordFailure();
  }
}

} // namespace

} // namespace warpsmith::sim

CUresult warpsmithOpenSimulator(const char *target, warpsmith::runtime::Driver *driver,
                                CUdevice *device) {
  using namespace warpsmith::sim;
  if (!driver)
    return CUDA_ERROR_INVALID_VALUE;
#define FILL_ENTRY(member, function) driver->member = guarded<entry::member>;
  WARPSMITH_DRIVER_ENTRIES(FILL_ENTRY)
#undef FILL_ENTRY
  driver->funcGetParamInfo = guarded<entry::funcGetParamInfo>;
  driver->graphAddDependencies = guarded<entry::graphAddDependencies>;
  driver->executesPtx = true;
  driver->describeFault = [] { return lastFault.c_str(); };
  return guarded<openDevice>(target, device);
}
