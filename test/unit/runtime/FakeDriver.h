// A driver that runs nothing and records what it is asked to do.

#pragma once

#include "runtime/Device.h"

#include <mutex>
#include <vector>

namespace warpsmith::runtime {

/// One may exist at a time, as driver entry points carry no state.
struct FakeDriver {
  FakeDriver();
  ~FakeDriver();

  std::shared_ptr<Device> open(Capability card = {9, 0}, int sharedBytes = 232448);

  static inline const auto primary = reinterpret_cast<CUcontext>(0x100);
  static inline thread_local std::vector<CUcontext> contextStack;
  /// The second argument of this thread's last launch.
  static inline thread_local uint64_t lastAddress;

  Driver table;
  Capability capability;
  int sharedBytesPerBlock = 0;
  std::optional<CUstream> capturing;
  static inline thread_local CUstreamCaptureMode captureMode = CU_STREAM_CAPTURE_MODE_GLOBAL;
  /// Something was freed in a mode that ruins a capture.
  bool ruinsCaptures = false;
  int version = 13000;
  /// Images that start with any of these do not load.
  std::vector<std::string> tooNew;
  /// Of the card's 10 SMs: those of the context, those of a stream, and the most in a cluster.
  unsigned contextSms = 10, streamSms = 10, largestCluster = 8;
  CUtensorMap lastMap;
  /// Primary-context references, modules and allocations that have not been released.
  int held = 0;
  CUdeviceptr nextAddress = 0x7000000;
  std::vector<std::string> images;
  std::mutex mutex;
  /// Allocations, waits and work put on a stream, as text. Any but the default stream is named.
  std::vector<std::string> calls;
};

} // namespace warpsmith::runtime
