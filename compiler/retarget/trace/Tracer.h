// Runs a kernel's blocks on the simulator with integers as they are and tensor data as terms.

#pragma once

#include "compiler/retarget/trace/BlockTrace.h"
#include "simulator/driver/Module.h"
#include "simulator/machine/Launch.h"

#include <cuda.h>

namespace warpsmith::retarget {

class Tracer {
public:
  /// `ptx` has one entry. `extraSharedBytes` come on top of those that the description gives.
  /// Refuses an instruction that the simulator does not know, and a launch that a card would.
  Tracer(const std::string &ptx, const Invocation &invocation, uint32_t extraSharedBytes);

  uint64_t blockCount() const { return sim::ptx::volume(launch->grid); }
  /// Empty, and with a limit that suits the launch's sizes.
  Terms makeTerms() const;
  Tape makeTape() const;
  /// Gives what the block stores. Threads may run different blocks at once.
  std::vector<Store> run(uint64_t block, Terms &terms, Tape &tape,
                         std::function<int64_t(Term)> countKeys) const;
  /// What `Tape::replay` gives for the block.
  std::optional<std::vector<int64_t>> replay(uint64_t block, const Tape &tape) const;

private:
  void build(const Target &target);

  const Invocation &invocation;
  const sim::ptx::Module module;
  const std::vector<std::byte> noConstants;
  std::optional<sim::Function> function;
  size_t registerCount = 0;
  int64_t inputElements = 0;
  sim::GlobalMemory memory;
  std::vector<uint64_t> addresses;
  std::optional<sim::Launch> launch;
};

/// The launch's grid, block and shared memory.
CUlaunchConfig configure(const Invocation &invocation, uint32_t extraSharedBytes);

} // namespace warpsmith::retarget
