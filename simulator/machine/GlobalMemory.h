// The card's address space. Each allocation and each window has a region of addresses to itself, so
// that a stray pointer lands in no other allocation and still names the one it came from.

#pragma once

#include "simulator/ptx/Type.h"

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace warpsmith::sim {

constexpr int regionBits = 40;

/// The generic address of offset 0 in `space`.
constexpr uint64_t windowOf(Space space) {
  if (space == Space::Generic || space == Space::Global)
    return 0;
  return static_cast<uint64_t>(space == Space::Shared ? Space::SharedCluster : space) << regionBits;
}

/// The space that a generic address points into.
constexpr Space spaceOf(uint64_t address) {
  uint64_t region = address >> regionBits;
  bool isWindow = region >= static_cast<uint64_t>(Space::SharedCluster) &&
                  region <= static_cast<uint64_t>(Space::Param);
  return isWindow ? static_cast<Space>(region) : Space::Global;
}

enum class Access { Read, Write };

inline const char *nameOf(Access access) { return access == Access::Read ? "read" : "write"; }

struct Allocation {
  uint64_t address = 0, size = 0;
  /// Null once freed.
  std::unique_ptr<std::byte[]> bytes;
  /// For each kind of `Access`, the first launch in the current dependent chain that made one.
  std::atomic<uint64_t> firstLaunch[2] = {};
  /// Mapped from the host, for reports that any kernel may write at any time.
  bool isHostMemory = false;

  bool contains(uint64_t start, uint64_t length) const {
    return bytes && start - address <= size && length <= size - (start - address);
  }
  std::byte *at(uint64_t start) const { return &bytes[start - address]; }
  std::string describe() const;
};

class GlobalMemory {
public:
  /// The new bytes are poison.
  uint64_t allocate(uint64_t size);
  void free(uint64_t address);
  /// Faults unless one allocation holds the whole range.
  Allocation &find(uint64_t address, uint64_t size, Access access);
  std::byte *bytes(uint64_t address, uint64_t size, Access access) {
    return find(address, size, access).at(address);
  }

private:
  Allocation *inRegionOf(uint64_t address);

  std::vector<std::unique_ptr<Allocation>> allocations;
};

} // namespace warpsmith::sim
