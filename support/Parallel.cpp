#include "support/Parallel.h"

#include <algorithm>
#include <atomic>
#include <sched.h>
#include <system_error>
#include <thread>
#include <vector>

namespace warpsmith {

size_t usableCores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores)
                                                         : std::thread::hardware_concurrency();
}

void parallelFor(size_t count, const std::function<void(size_t)> &job) {
  std::vector<std::exception_ptr> errors(count);
  std::atomic<size_t> next = 0;
  auto work = [&] {
    for (size_t index = next++; index < count; index = next++) {
      try {
        job(index);
      } catch (...) {
        errors[index] = std::current_exception();
        next = count;
      }
    }
  };
  {
    std::vector<std::jthread> helpers;
    try {
      for (size_t i = 1, threads = std::min(count, usableCores()); i < threads; ++i)
        helpers.emplace_back(work);
    } catch (const std::system_error &) { // NOLINT(bugprone-empty-catch)
      // The threads that could be started do all of the work.
    }
    work();
  }
  for (const std::exception_ptr &error : errors)
    if (error)
      std::rethrow_exception(error);
}

} // namespace warpsmith
