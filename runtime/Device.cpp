#include "runtime/Device.h"

#include "support/Text.h"

namespace warpsmith::runtime {

/// The calling thread's context and its card, if it has one that is still alive.
static std::optional<std::pair<CUcontext, CUdevice>> currentContext(const Driver &driver) {
  CUcontext context = nullptr;
  CUdevice device;
  if (driver.ctxGetCurrent(&context) != CUDA_SUCCESS || !context ||
      driver.ctxGetDevice(&device) != CUDA_SUCCESS)
    return std::nullopt;
  return std::pair(context, device);
}

static std::shared_ptr<Device> openCard(int ordinal) {
  const Driver &driver = systemDriver();
  int count = 0;
  driver.check(driver.deviceGetCount(&count), "counting the cards");
  if (ordinal >= count)
    throw DeviceError(fmt::format("there is no card {}: the driver sees {}", ordinal, count));
  CUdevice handle;
  driver.check(driver.deviceGet(&handle, ordinal), "opening the card");
  return std::make_shared<Device>(driver, handle);
}

static std::shared_ptr<Device> openSimulated(std::string_view spelling, SimulatorEntry simulator) {
  const Target *target;
  try {
    target = &parseTarget(spelling);
  } catch (const Error &error) {
    throw DeviceError(error.what());
  }
  Driver driver;
  CUdevice handle;
  CUresult result = simulator(target->name.c_str(), &driver, &handle);
  driver.check(result, "starting the simulator");
  return std::make_shared<Device>(driver, handle);
}

std::shared_ptr<Device> Device::open(std::string_view name, std::string_view defaultTarget,
                                     SimulatorEntry simulator) {
  if (name == "sim")
    return openSimulated(defaultTarget, simulator);
  if (constexpr std::string_view prefix = "sim:"; name.starts_with(prefix))
    return openSimulated(name.substr(prefix.size()), simulator);
  if (name.empty()) {
    auto current = currentContext(systemDriver());
    return current ? std::make_shared<Device>(systemDriver(), current->second) : openCard(0);
  }
  std::optional<int64_t> ordinal = parseCount(name);
  if (!ordinal || *ordinal > INT32_MAX)
    throw DeviceError(
        fmt::format("'{}' is not a device: give a card's number, sim or sim:TARGET", name));
  return openCard(*ordinal);
}

Device::Device(const Driver &driver, CUdevice handle) : driver(driver), handle(handle) {
  auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    driver.check(driver.deviceGetAttribute(&value, which, handle), "querying the card");
    return value;
  };
  capability.major = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  capability.minor = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  smCount = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  sharedBytesPerBlock = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  char text[256] = {};
  driver.check(driver.deviceGetName(text, sizeof text - 1, handle), "querying the card");
  name = text;

  if (auto current = currentContext(driver); current && current->second == handle) {
    context = current->first;
  } else {
    driver.check(driver.primaryCtxRetain(&context, handle), "creating a context on the card");
    retainsPrimary = true;
  }
  int onCard = smCount;
  limitToContext();
  hasWholeCard = smCount == onCard;
}

/// Lowers the SM count to that of a green context or an MPS context. Each has its own query, which
/// fails on the other kind. The card's count already allows for MIG.
void Device::limitToContext() {
  auto limitTo = [&](unsigned count) {
    smCount = count > 0 ? std::min<int>(smCount, count) : smCount;
  };
  CUdevResource resource = {};
  if (driver.ctxGetDevResource &&
      driver.ctxGetDevResource(context, &resource, CU_DEV_RESOURCE_TYPE_SM) == CUDA_SUCCESS)
    limitTo(resource.sm.smCount);
  int usesMps = 0;
  if (driver.ctxGetExecAffinity)
    driver.deviceGetAttribute(&usesMps, CU_DEVICE_ATTRIBUTE_MPS_ENABLED, handle);
  if (!usesMps)
    return;
  Scope scope(*this);
  CUexecAffinityParam affinity = {};
  if (driver.ctxGetExecAffinity(&affinity, CU_EXEC_AFFINITY_TYPE_SM_COUNT) == CUDA_SUCCESS)
    limitTo(affinity.param.smCount.val);
}

Device::~Device() {
  if (retainsPrimary)
    driver.primaryCtxRelease(handle);
}

void Device::BesideCaptures::exchange() {
  if (driver.threadExchangeStreamCaptureMode)
    driver.threadExchangeStreamCaptureMode(&mode);
}

Device::Scope::Scope(const Device &device) : driver(device.driver) {
  CUcontext current = nullptr;
  driver.check(driver.ctxGetCurrent(&current), "finding the current context");
  pushed = current != device.context;
  if (pushed)
    driver.check(driver.ctxPushCurrent(device.context), "entering the model's context");
}

Device::Scope::~Scope() {
  CUcontext popped;
  if (pushed)
    driver.ctxPopCurrent(&popped);
}

CUdeviceptr Device::allocate(size_t bytes) const {
  if (bytes == 0)
    return 0;
  Scope scope(*this);
  BesideCaptures beside(*this);
  CUdeviceptr address;
  if (CUresult result = driver.memAlloc(&address, bytes))
    driver.fail(result, fmt::format("allocating {} bytes on {}", bytes, name));
  return address;
}

void Device::free(CUdeviceptr address) const {
  if (!address)
    return;
  Scope scope(*this);
  BesideCaptures beside(*this);
  driver.check(driver.memFree(address), "freeing device memory");
}

void Device::upload(CUdeviceptr to, std::span<const std::byte> from) const {
  if (from.empty())
    return;
  Scope scope(*this);
  BesideCaptures beside(*this);
  driver.check(driver.memcpyHtoD(to, from.data(), from.size()), "copying to the device");
  // From pageable memory the call returns once the data is staged, and a non-blocking stream would
  // not wait for it to arrive.
  driver.check(driver.streamSynchronize(nullptr), "copying to the device");
}

void Device::download(std::span<std::byte> to, CUdeviceptr from) const {
  if (to.empty())
    return;
  Scope scope(*this);
  BesideCaptures beside(*this);
  driver.check(driver.memcpyDtoH(to.data(), from, to.size()), "copying from the device");
}

void Device::fill(CUdeviceptr address, size_t bytes, uint8_t value) const {
  if (bytes == 0)
    return;
  Scope scope(*this);
  driver.check(driver.memsetD8Async(address, value, bytes, nullptr), "filling device memory");
}

void Device::synchronize(CUstream stream) const {
  Scope scope(*this);
  BesideCaptures beside(*this);
  driver.check(driver.streamSynchronize(stream), "running the model");
}

bool Device::isCapturing(CUstream stream) const {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  driver.check(driver.streamIsCapturing(stream, &status), "querying the stream");
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

std::optional<int> Device::greenSmCount(CUstream stream) const {
  CUgreenCtx green = nullptr;
  CUdevResource resource = {};
  // The query is not allowed while the stream is being captured.
  if (!stream || !driver.streamGetGreenCtx || isCapturing(stream) ||
      driver.streamGetGreenCtx(stream, &green) != CUDA_SUCCESS || !green ||
      driver.greenCtxGetDevResource(green, &resource, CU_DEV_RESOURCE_TYPE_SM) != CUDA_SUCCESS)
    return std::nullopt;
  return resource.sm.smCount;
}

DeviceBuffer::~DeviceBuffer() {
  if (start)
    device.releaseQuietly([&] { device.driver.memFree(start); });
}

} // namespace warpsmith::runtime
