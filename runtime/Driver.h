// The one table of CUDA driver entry points. It is filled from libcuda.so.1 at run time, or by the
// simulator; nothing in Warpsmith links against the driver.

#pragma once

#include "support/Error.h"

#include <cuda.h>

#include <string>
#include <string_view>

/// ENTRY(member, function). cuda.h renames some functions to their current version (cuMemAlloc_v2),
/// and each member takes its type and its symbol from the renamed function.
#define WARPSMITH_DRIVER_ENTRIES(ENTRY)                                                            \
  ENTRY(init, cuInit)                                                                              \
  ENTRY(getErrorName, cuGetErrorName)                                                              \
  ENTRY(getErrorString, cuGetErrorString)                                                          \
  ENTRY(deviceGetCount, cuDeviceGetCount)                                                          \
  ENTRY(deviceGet, cuDeviceGet)                                                                    \
  ENTRY(deviceGetName, cuDeviceGetName)                                                            \
  ENTRY(deviceGetAttribute, cuDeviceGetAttribute)                                                  \
  ENTRY(primaryCtxRetain, cuDevicePrimaryCtxRetain)                                                \
  ENTRY(primaryCtxRelease, cuDevicePrimaryCtxRelease)                                              \
  ENTRY(ctxGetCurrent, cuCtxGetCurrent)                                                            \
  ENTRY(ctxGetDevice, cuCtxGetDevice)                                                              \
  ENTRY(ctxPushCurrent, cuCtxPushCurrent)                                                          \
  ENTRY(ctxPopCurrent, cuCtxPopCurrent)                                                            \
  ENTRY(moduleLoadDataEx, cuModuleLoadDataEx)                                                      \
  ENTRY(moduleUnload, cuModuleUnload)                                                              \
  ENTRY(moduleGetFunction, cuModuleGetFunction)                                                    \
  ENTRY(funcGetAttribute, cuFuncGetAttribute)                                                      \
  ENTRY(funcSetAttribute, cuFuncSetAttribute)                                                      \
  ENTRY(launchKernelEx, cuLaunchKernelEx)                                                          \
  ENTRY(tensorMapEncodeIm2col, cuTensorMapEncodeIm2col)                                            \
  ENTRY(tensorMapEncodeTiled, cuTensorMapEncodeTiled)                                              \
  ENTRY(memAlloc, cuMemAlloc)                                                                      \
  ENTRY(memFree, cuMemFree)                                                                        \
  ENTRY(memHostAlloc, cuMemHostAlloc)                                                              \
  ENTRY(memHostGetDevicePointer, cuMemHostGetDevicePointer)                                        \
  ENTRY(memFreeHost, cuMemFreeHost)                                                                \
  ENTRY(memcpyHtoD, cuMemcpyHtoD)                                                                  \
  ENTRY(memcpyDtoH, cuMemcpyDtoH)                                                                  \
  ENTRY(memcpyDtoDAsync, cuMemcpyDtoDAsync)                                                        \
  ENTRY(memsetD8Async, cuMemsetD8Async)                                                            \
  ENTRY(streamCreate, cuStreamCreate)                                                              \
  ENTRY(streamDestroy, cuStreamDestroy)                                                            \
  ENTRY(streamSynchronize, cuStreamSynchronize)                                                    \
  ENTRY(streamIsCapturing, cuStreamIsCapturing)                                                    \
  ENTRY(eventCreate, cuEventCreate)                                                                \
  ENTRY(eventDestroy, cuEventDestroy)                                                              \
  ENTRY(eventRecord, cuEventRecord)                                                                \
  ENTRY(eventElapsedTime, cuEventElapsedTime)                                                      \
  ENTRY(graphCreate, cuGraphCreate)                                                                \
  ENTRY(graphDestroy, cuGraphDestroy)                                                              \
  ENTRY(graphAddKernelNode, cuGraphAddKernelNode)                                                  \
  ENTRY(graphKernelNodeSetAttribute, cuGraphKernelNodeSetAttribute)                                \
  ENTRY(graphInstantiate, cuGraphInstantiateWithFlags)                                             \
  ENTRY(graphExecKernelNodeSetParams, cuGraphExecKernelNodeSetParams)                              \
  ENTRY(graphExecDestroy, cuGraphExecDestroy)                                                      \
  ENTRY(graphLaunch, cuGraphLaunch)

/// These only serve timing. They are null in the simulator.
#define WARPSMITH_CAPTURE_ENTRIES(ENTRY)                                                           \
  ENTRY(streamBeginCapture, cuStreamBeginCapture)                                                  \
  ENTRY(streamEndCapture, cuStreamEndCapture)                                                      \
  ENTRY(eventRecordWithFlags, cuEventRecordWithFlags)

/// These are optional, and may be null. Drivers before 550 lack the first four, and those before
/// 545 the fifth.
#define WARPSMITH_OPTIONAL_ENTRIES(ENTRY)                                                          \
  ENTRY(funcGetParamInfo, cuFuncGetParamInfo)                                                      \
  ENTRY(ctxGetDevResource, cuCtxGetDevResource)                                                    \
  ENTRY(greenCtxGetDevResource, cuGreenCtxGetDevResource)                                          \
  ENTRY(streamGetGreenCtx, cuStreamGetGreenCtx)                                                    \
  ENTRY(graphAddDependencies, cuGraphAddDependencies_v2)                                           \
  ENTRY(ctxGetExecAffinity, cuCtxGetExecAffinity)                                                  \
  ENTRY(driverGetVersion, cuDriverGetVersion)                                                      \
  ENTRY(occupancyMaxActiveClusters, cuOccupancyMaxActiveClusters)                                  \
  ENTRY(threadExchangeStreamCaptureMode, cuThreadExchangeStreamCaptureMode)

namespace warpsmith::runtime {

/// A refusal for which the device or its driver is to blame.
class DeviceError : public Error {
public:
  using Error::Error;
};

struct Driver {
#define WARPSMITH_DECLARE_ENTRY(member, function) decltype(&function) member = nullptr;
  WARPSMITH_DRIVER_ENTRIES(WARPSMITH_DECLARE_ENTRY)
  WARPSMITH_CAPTURE_ENTRIES(WARPSMITH_DECLARE_ENTRY)
  WARPSMITH_OPTIONAL_ENTRIES(WARPSMITH_DECLARE_ENTRY)
#undef WARPSMITH_DECLARE_ENTRY

  /// Set by the simulator, which is handed PTX where a card would be handed a cubin.
  bool executesPtx = false;
  /// Optional: details of this thread's last failure, such as the kernel and PTX line of a fault.
  const char *(*describeFault)() = nullptr;

  /// The error's name and meaning, then the details of the fault if there are any.
  std::string describe(CUresult result) const;
  /// Refuses with "`action` failed: ..." unless `result` is success.
  void check(CUresult result, std::string_view action) const {
    if (result != CUDA_SUCCESS)
      fail(result, action);
  }
  [[noreturn]] void fail(CUresult result, std::string_view action) const;
};

/// The NVIDIA driver, opened and initialised once. Refuses if there is none, or no card.
const Driver &systemDriver();

} // namespace warpsmith::runtime

/// The simulator's only entry point. Fills `driver`, and sets `device` to a simulated card with the
/// capability and limits of `target` ("sm_90a"). Cards of several targets can be open at once. On
/// failure `driver` is still filled, and `describeFault` gives the reason.
extern "C" __attribute__((visibility("default"))) CUresult
warpsmithOpenSimulator(const char *target, warpsmith::runtime::Driver *driver, CUdevice *device);
