#include "support/MappedPages.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <mutex>

namespace warpsmith {
namespace {

struct Mappings {
  std::mutex mutex;
  std::map<uintptr_t, uintptr_t> startByEnd;
};

Mappings &mappings() {
  // Never destroyed, because a static object may own a mapping.
  static Mappings &all = *new Mappings;
  return all;
}

} // namespace

void trackMapping(std::span<const std::byte> mapping, bool isLive) {
  auto start = reinterpret_cast<uintptr_t>(mapping.data());
  std::lock_guard lock(mappings().mutex);
  if (isLive)
    mappings().startByEnd[start + mapping.size()] = start;
  else
    mappings().startByEnd.erase(start + mapping.size());
}

void releasePages(const void *data, size_t size) {
  auto start = reinterpret_cast<uintptr_t>(data), end = start + size;
  std::lock_guard lock(mappings().mutex);
  auto holder = mappings().startByEnd.lower_bound(end);
  // Release only mapped files, since MADV_DONTNEED would zero anonymous memory.
  if (size == 0 || holder == mappings().startByEnd.end() || holder->second > start)
    return;
  // Widen the range, since a page fault also maps neighbours that may have been released before.
  constexpr uintptr_t neighbourhood = 2 << 20;
  start = std::max(start - start % neighbourhood, holder->second);
  end = std::min(end + (neighbourhood - end % neighbourhood), holder->first);
  ::madvise(reinterpret_cast<void *>(start), end - start, MADV_DONTNEED);
}

} // namespace warpsmith
