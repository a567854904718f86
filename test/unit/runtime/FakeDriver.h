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
  /// Primary-context references, modules and allocations that have not been released.
  int held = 0;
  CUdeviceptr nextAddress = 0x7000000;
  std::vector<std::string> images;
  std::mutex mutex;
  /// Allocations, waits and work put on a stream, as text. Any but the default stream is named.
  std::vector<std::string> calls;
};

} // namespace warpsmith::runtime
