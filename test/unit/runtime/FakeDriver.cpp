#include "test/unit/runtime/FakeDriver.h"

#include <fmt/ranges.h>

#include <cstring>
#include <utility>

namespace warpsmith::runtime {

static FakeDriver *fake;

static CUresult record(std::string call, CUstream stream = nullptr) {
  if (FakeDriver::contextStack.empty())
    return CUDA_ERROR_INVALID_CONTEXT;
  if (stream)
    call += fmt::format(" on {}", fmt::ptr(stream));
  std::lock_guard lock(fake->mutex);
  fake->calls.push_back(std::move(call));
  return CUDA_SUCCESS;
}

static CUresult succeed(auto...) { return CUDA_SUCCESS; }

static CUresult release(auto) {
  --fake->held;
  fake->ruinsCaptures |= !FakeDriver::contextStack.empty() &&
                         FakeDriver::captureMode != CU_STREAM_CAPTURE_MODE_RELAXED;
  return CUDA_SUCCESS;
}

static CUresult getAttribute(int *value, CUdevice_attribute which, CUdevice) {
  *value = which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR   ? fake->capability.major
           : which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR ? fake->capability.minor
           : which == CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT     ? 10
                                                                   : fake->sharedBytesPerBlock;
  return CUDA_SUCCESS;
}

/// The sample's kernels all take an i32 and two addresses. A fake tensor map starts with its base.
static CUresult launch(const CUlaunchConfig *config, CUfunction function, void **arguments,
                       void **) {
  std::string call =
      fmt::format("{}<{}>({}, {:#x}, {:#x})", reinterpret_cast<const char *>(function),
                  config->gridDimX, *static_cast<int32_t *>(arguments[0]),
                  *static_cast<uint64_t *>(arguments[1]), *static_cast<uint64_t *>(arguments[2]));
  for (const CUlaunchAttribute &attribute : std::span(config->attrs, config->numAttrs))
    call += attribute.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
                ? fmt::format(" cluster {}", attribute.value.clusterDim.x)
                : " dependent";
  if (config->sharedMemBytes > 0)
    std::memcpy(&fake->lastMap, arguments[1], sizeof(CUtensorMap));
  FakeDriver::lastAddress = *static_cast<uint64_t *>(arguments[1]);
  return record(call, config->hStream);
}

static CUresult encode(CUtensorMap *map, CUtensorMapDataType, cuuint32_t, void *base,
                       const cuuint64_t *extents, const cuuint64_t *strides, auto...) {
  std::memset(map, 0xff, sizeof *map);
  std::memcpy(map, &base, sizeof base);
  map->opaque[2] = extents[2];
  bool legal =
      reinterpret_cast<uintptr_t>(map) % 128 == 0 && extents[1] > 0 && strides[0] % 16 == 0;
  return legal ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

static CUresult encodeIm2col(CUtensorMap *map, CUtensorMapDataType type, cuuint32_t rank,
                             void *base, const cuuint64_t *extents, const cuuint64_t *strides,
                             const int *lower, const int *upper, cuuint32_t channels,
                             cuuint32_t pixels, const cuuint32_t *steps, auto...) {
  record(fmt::format("im2col {} to {} by {}, {} x {}", std::span(lower, rank - 2),
                     std::span(upper, rank - 2), std::span(steps, rank), pixels, channels));
  return encode(map, type, rank, base, extents, strides);
}

static void fillContextEntries(Driver &table) {
  table.primaryCtxRetain = [](CUcontext *context, CUdevice) {
    return succeed(*context = FakeDriver::primary, ++fake->held);
  };
  table.primaryCtxRelease = release;
  table.ctxGetCurrent = [](CUcontext *context) {
    return succeed(*context = FakeDriver::contextStack.empty() ? nullptr
                                                               : FakeDriver::contextStack.back());
  };
  table.ctxGetDevice = [](CUdevice *device) { return succeed(*device = 0); };
  table.ctxPushCurrent = [](CUcontext context) {
    return succeed(FakeDriver::contextStack.emplace_back(context));
  };
  table.ctxPopCurrent = [](CUcontext *) {
    FakeDriver::contextStack.pop_back();
    return CUDA_SUCCESS;
  };
}

static void fillMemoryEntries(Driver &table) {
  table.memAlloc = [](CUdeviceptr *address, size_t bytes) {
    *address = std::exchange(fake->nextAddress, fake->nextAddress + 0x1000000);
    ++fake->held;
    return record(fmt::format("allocate {}", bytes));
  };
  table.memFree = release;
  table.memHostAlloc = [](void **memory, size_t bytes, unsigned) {
    return succeed(*memory = std::malloc(bytes), ++fake->held);
  };
  table.memHostGetDevicePointer = [](CUdeviceptr *address, void *memory, unsigned) {
    return succeed(*address = reinterpret_cast<CUdeviceptr>(memory));
  };
  table.memFreeHost = [](void *memory) {
    std::free(memory);
    return release(0);
  };
  table.memcpyHtoD = [](CUdeviceptr to, const void *, size_t bytes) {
    return record(fmt::format("upload {} to {:#x}", bytes, to));
  };
  table.memcpyDtoDAsync = [](CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
    return record(fmt::format("copy {} from {:#x} to {:#x}", bytes, from, to), stream);
  };
  table.memsetD8Async = [](CUdeviceptr start, unsigned char, size_t bytes, CUstream stream) {
    return record(fmt::format("clear {} at {:#x}", bytes, start), stream);
  };
  table.streamSynchronize = [](CUstream stream) { return record("wait", stream); };
}

static void fillOptionalEntries(Driver &table) {
  table.driverGetVersion = [](int *version) { return succeed(*version = fake->version); };
  table.threadExchangeStreamCaptureMode = [](CUstreamCaptureMode *mode) {
    return succeed(*mode = std::exchange(FakeDriver::captureMode, *mode));
  };
  table.ctxGetDevResource = [](CUcontext, CUdevResource *resource, CUdevResourceType) {
    return succeed(resource->sm.smCount = fake->contextSms);
  };
  table.streamGetGreenCtx = [](CUstream stream, CUgreenCtx *green) {
    return succeed(*green = reinterpret_cast<CUgreenCtx>(stream));
  };
  table.greenCtxGetDevResource = [](CUgreenCtx, CUdevResource *resource, CUdevResourceType) {
    return succeed(resource->sm.smCount = fake->streamSms);
  };
  table.occupancyMaxActiveClusters = [](int *count, CUfunction, const CUlaunchConfig *config) {
    return succeed(*count = fake->largestCluster / config->attrs[0].value.clusterDim.x);
  };
}

FakeDriver::FakeDriver() {
  fake = this;
  table.getErrorName = table.getErrorString = succeed;
  table.deviceGetAttribute = getAttribute;
  table.deviceGetName = [](char *name, int size, CUdevice) {
    return succeed(std::strncpy(name, "Fake Card", size));
  };
  table.moduleLoadDataEx = [](CUmodule *module, const void *image, auto...) {
    fake->images.emplace_back(static_cast<const char *>(image));
    for (const std::string &start : fake->tooNew)
      if (fake->images.back().starts_with(start))
        return CUDA_ERROR_INVALID_IMAGE;
    return succeed(*module = reinterpret_cast<CUmodule>(fake), ++fake->held);
  };
  table.moduleUnload = release;
  table.moduleGetFunction = [](CUfunction *function, CUmodule, const char *name) {
    return succeed(*function = reinterpret_cast<CUfunction>(const_cast<char *>(name)));
  };
  table.funcSetAttribute = [](CUfunction, CUfunction_attribute, int value) {
    return record(fmt::format("allow {}", value));
  };
  table.streamIsCapturing = [](CUstream stream, CUstreamCaptureStatus *status) {
    return succeed(*status = stream == fake->capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE
                                                       : CU_STREAM_CAPTURE_STATUS_NONE);
  };
  table.launchKernelEx = launch;
  table.tensorMapEncodeTiled = encode;
  table.tensorMapEncodeIm2col = encodeIm2col;
  fillContextEntries(table);
  fillMemoryEntries(table);
  fillOptionalEntries(table);
}

FakeDriver::~FakeDriver() { contextStack.clear(); }

std::shared_ptr<Device> FakeDriver::open(Capability card, int sharedBytes) {
  capability = card;
  sharedBytesPerBlock = sharedBytes;
  return std::make_shared<Device>(table, 0);
}

} // namespace warpsmith::runtime
