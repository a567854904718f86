// A card, real or simulated, with the context in which Warpsmith uses it.

#pragma once

#include "arch-tables/Target.h"
#include "runtime/Driver.h"

#include <memory>
#include <optional>

namespace warpsmith::runtime {

/// `warpsmithOpenSimulator`, or a function that finds it in the plug-in.
using SimulatorEntry = decltype(&warpsmithOpenSimulator);

class Device {
public:
  /// `name` is a card's number, `sim:TARGET`, or `sim`, which simulates `defaultTarget`. An empty
  /// name means the current context's card, or else card 0.
  static std::shared_ptr<Device> open(std::string_view name, std::string_view defaultTarget,
                                      SimulatorEntry simulator);

  /// Uses the calling thread's context if it is on this card, and otherwise the primary one.
  Device(const Driver &driver, CUdevice handle);
  Device(const Device &) = delete;
  ~Device();

  CUdeviceptr allocate(size_t bytes) const;
  void free(CUdeviceptr address) const;
  /// The copies wait for the default stream, and are complete when they return.
  void upload(CUdeviceptr to, std::span<const std::byte> from) const;
  void download(std::span<std::byte> to, CUdeviceptr from) const;
  void fill(CUdeviceptr address, size_t bytes, uint8_t value) const;
  void synchronize(CUstream stream) const;
  /// These two need the context to be current.
  bool isCapturing(CUstream stream) const;
  /// The SMs of the green context that `stream` belongs to, if it does and is not being captured.
  std::optional<int> greenSmCount(CUstream stream) const;

  /// Makes the device's context current, and puts the caller's back at the end of the scope.
  class Scope {
  public:
    explicit Scope(const Device &device);
    Scope(const Scope &) = delete;
    ~Scope();

  private:
    const Driver &driver;
    bool pushed;
  };

  /// Allows calls that allocate, free or wait while some thread captures a CUDA graph. By default,
  /// the driver would invalidate that capture.
  class BesideCaptures {
  public:
    explicit BesideCaptures(const Device &device) : driver(device.driver) { exchange(); }
    BesideCaptures(const BesideCaptures &) = delete;
    ~BesideCaptures() { exchange(); }

  private:
    void exchange();

    const Driver &driver;
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  };

  /// For destructors. Releasing fails after a fault or while the process exits, and then nothing
  /// is left to release.
  template <typename Release>
  void releaseQuietly(Release release) const noexcept {
    CUcontext popped;
    if (driver.ctxPushCurrent(context) != CUDA_SUCCESS)
      return;
    {
      BesideCaptures beside(*this);
      release();
    }
    driver.ctxPopCurrent(&popped);
  }

  /// Owns `object`, and releases it quietly with `destroy`. The device must outlive the result.
  template <typename Object>
  std::shared_ptr<Object> own(Object *object, CUresult (*destroy)(Object *)) const {
    return {object, [this, destroy](Object *owned) { releaseQuietly([&] { destroy(owned); }); }};
  }

  const Driver driver;
  std::string name;
  Capability capability;
  /// The SMs that the context may use, which can be fewer than the card has.
  int smCount = 0;
  bool hasWholeCard = true;
  int sharedBytesPerBlock = 0;

private:
  void limitToContext();

  CUdevice handle;
  CUcontext context = nullptr;
  bool retainsPrimary = false;
};

/// Owns device memory. The device must outlive it.
class DeviceBuffer {
public:
  DeviceBuffer(const Device &device, size_t bytes)
      : device(device), start(device.allocate(bytes)) {}
  DeviceBuffer(const DeviceBuffer &) = delete;
  ~DeviceBuffer();

  CUdeviceptr address() const { return start; }

private:
  const Device &device;
  CUdeviceptr start;
};

} // namespace warpsmith::runtime
