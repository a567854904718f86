// Keeps an interrupt from ending the process while a temporary file would be left behind.

#pragma once

#include <chrono>
#include <mutex>

namespace warpsmith {

inline std::timed_mutex interruptMutex;

/// Delays an interrupt's clean-up until the returned lock is released. Hold it briefly, and never
/// twice, as it is not recursive.
[[nodiscard]] inline std::unique_lock<std::timed_mutex> deferInterrupts() {
  return std::unique_lock(interruptMutex);
}

/// For that clean-up. It does not wait for ever, as the holder may have run out of memory.
inline void deferInterruptsForGood() { (void)interruptMutex.try_lock_for(std::chrono::seconds(5)); }

} // namespace warpsmith
