// Copies that have been issued and not yet waited for.

#pragma once

#include "simulator/machine/SharedMemory.h"

#include <cstring>

namespace warpsmith::sim {

/// One thread's cp.async. The bytes past `sourceSize` become zero.
struct ThreadCopy {
  const std::byte *source;
  uint32_t offset;
  uint16_t size, sourceSize;
  unsigned line;

  void finish(SharedMemory &shared) const {
    std::byte *destination = shared.endThreadCopy(offset, size, line);
    // The usual size is worth a copy that the compiler can inline.
    if (sourceSize == 16)
      std::memcpy(destination, source, 16);
    else
      std::fill(std::copy_n(source, sourceSize, destination), destination + size, std::byte{0});
  }
};

/// The pieces of global memory that make up a dense box; the rest of it lies outside the tensor.
struct GlobalBox {
  struct Run {
    std::byte *global;
    uint32_t offset, size;
  };
  uint32_t size = 0;
  std::vector<Run> runs;
};

/// A bulk copy to global memory. It holds its source until `release`, and writes at `finish`.
struct BulkStore {
  GlobalBox box;
  std::vector<std::byte> data;
  uint32_t offset;
  unsigned line;
  bool holdsSource = true;

  void release(SharedMemory &shared) {
    if (holdsSource)
      shared.endAsyncRead(offset, box.size);
    holdsSource = false;
  }
  void finish(SharedMemory &shared) {
    release(shared);
    for (const GlobalBox::Run &run : box.runs)
      std::memcpy(run.global, &data[run.offset], run.size);
  }
};

} // namespace warpsmith::sim
