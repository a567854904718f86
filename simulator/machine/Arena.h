// Large buffers that one cluster after another reuses, instead of asking the system each time.

#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace warpsmith::sim {

class Arena {
public:
  /// The contents are whatever the last user left.
  template <typename T>
  std::span<T> take(size_t count) {
    if (taken == buffers.size())
      buffers.emplace_back();
    std::vector<std::byte> &buffer = buffers[taken++];
    buffer.resize(count * sizeof(T));
    return {reinterpret_cast<T *>(buffer.data()), count};
  }
  void reset() { taken = 0; }

private:
  std::vector<std::vector<std::byte>> buffers;
  size_t taken = 0;
};

} // namespace warpsmith::sim
