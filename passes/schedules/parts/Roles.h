// How a block's warps divide the work, and the registers and shared memory that this leaves them.

#pragma once

#include "arch-tables/Costs.h"
#include "passes/schedules/KernelBuilder.h"

namespace warpsmith::schedules {

/// A role that fills rings.
struct Producer {
  std::function<void()> run;
  /// The warps that run it with all their threads, or 0 if one thread does.
  int warps = 0;
};

struct Roles {
  /// The groups of consumers, and the grid of warps in each.
  int groups = 1;
  tile::Point warps{tile::warpsPerWarpgroup, 1};
  int blocksPerSm = 1;
  /// Whether a block loops over many tiles, so that its rings stay in use during an epilogue.
  bool isPersistent = false;
  /// Warps that only copy. Without them the consumers copy too, and meet at a barrier each stage.
  int producerWarps = 0;
  /// Whether the producer hands its spare registers to the consumers.
  bool movesRegisters = false;
  /// Warps that ready each stage for the tensor cores. They get a consumer's registers.
  int helperWarps = 0;
  /// What the producer keeps, if it needs more than for copies alone.
  int producerRegisters = 0;

  /// Adds the warps that the operand sources need, or a whole warpgroup if registers can move.
  void addProducer(int wantedWarps, const Target &target);

  int groupWarps() const { return warps.row * warps.column; }
  int consumerWarps() const { return groups * groupWarps(); }
  int allWarps() const { return consumerWarps() + helperWarps + producerWarps; }
  int registersAtLaunch() const;
  /// What each consumer thread may use.
  int registersAvailable() const;
  int64_t sharedAvailable(const Target &target) const;

  /// The cycles to start a product, and to wait for each stage of its ring.
  double launchCycles(const MatmulCosts &costs) const;
  double waitCycles(const MatmulCosts &costs) const;
  /// How many warpgroups can be at different points of the loop, and so hide each other's waits.
  double independentWarpgroups() const;

  /// `grid` counts clusters.
  void launch(KernelBuilder &kernel, const Dim &grid, int cluster = 1) const;
  /// Emits the consumers' code and that of the producers, which share the producer warps. With
  /// `issue`, one more of those runs that for each group. The helpers run `help`.
  void specialize(KernelBuilder &kernel, llvm::function_ref<void(Dim group)> consume,
                  llvm::ArrayRef<Producer> producers,
                  llvm::function_ref<void(Dim group)> issue = {},
                  llvm::function_ref<void()> help = {}) const;
};

} // namespace warpsmith::schedules
