// Keeps an interrupt from ending the process while a temporary file would be left behind.

#pragma once

#include <mutex>

namespace warpsmith {

/// The clean-up after an interrupt waits until the result is gone, and then keeps this lock for
/// good. So hold it briefly, and never twice.
[[nodiscard]] inline std::unique_lock<std::mutex> deferInterrupts() {
  static std::mutex mutex;
  return std::unique_lock(mutex);
}

} // namespace warpsmith
