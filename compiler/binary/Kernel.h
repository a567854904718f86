// What each kernel of a cubin costs, with all that it calls. What cannot be known is absent.

#pragma once

#include "compiler/binary/Program.h"

namespace warpsmith::binary {

/// Bytes moved by a set of instructions, each counted once.
struct Moved {
  void add(const Access &access) { (access.isStore ? stores : loads) += access.bytes; }
  Moved &operator+=(const Moved &other) {
    return *this = {stores + other.stores, loads + other.loads};
  }
  int64_t total() const { return stores + loads; }
  bool operator==(const Moved &) const = default;

  int64_t stores = 0, loads = 0;
};

struct Kernel {
  std::string symbol;
  std::optional<int64_t> registers, stack;
  std::optional<Moved> spills;
  /// The cause of each absent figure, such as "it is recursive".
  std::vector<std::string> whyUnknown;
  /// Set if the spills are absent only because the cubin does not mark them. They are then those in
  /// ptxas's log, and these of its helpers.
  std::optional<Moved> spillsBeyondLog;
  Moved sharedSpills;
  int64_t staticShared = 0;
  bool mayUseDynamicShared = false;
  std::optional<int64_t> threads, registerCap;
  /// The counts that setmaxnreg gives its warps, in rising order.
  std::vector<int64_t> registerLimits;
  Mma mma = Mma::None;
  /// It touches no memory but its stack, as when `#if` has removed its body.
  bool isEmpty = false;
  bool hasSerialWgmma = false;
  /// Hashes of its instructions, and of the initialised variables of its cubin.
  uint64_t codeHash = 0, dataHash = 0;
};

std::vector<Kernel> readKernels(const Program &program);

} // namespace warpsmith::binary
