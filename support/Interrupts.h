// Keeps an interrupt from ending the process while a temporary file would be left behind.

#pragma once

#include <chrono>
#include <mutex>

namespace warpsmith {

inline std::timed_mutex interruptMutex;

/// The clean-up after an interrupt waits until the result is gone, and then keeps this lock for
/// good. So hold it briefly, and never twice.
[[nodiscard]] inline std::unique_lock<std::timed_mutex> deferInterrupts() {
  return std::unique_lock(interruptMutex);
}

/// For that clean-up. It does not wait for ever, as the holder may have run out of memory.
inline void deferInterruptsForGood() { (void)interruptMutex.try_lock_for(std::chrono::seconds(5)); }

} // namespace warpsmith
