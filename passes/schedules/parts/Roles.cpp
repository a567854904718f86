#include "passes/schedules/parts/Roles.h"

using namespace warpsmith::tile;

namespace warpsmith::schedules {

/// An SM has four register files. A warp lives in one of them, and gets its registers in eights.
static constexpr int files = 4, registersPerLane = Target::registersPerSm / files / warpSize;

static int warpsPerFile(const Roles &roles) {
  return llvm::divideCeil(roles.allWarps() * roles.blocksPerSm, files);
}

static int keptByProducer(const Roles &roles) {
  return std::max(roles.consumerWarps() > 8 ? 32 : 40, roles.producerRegisters);
}

void Roles::addProducer(int wantedWarps, const Target &target) {
  movesRegisters = wantedWarps && isPersistent &&
                   consumerWarps() + helperWarps > warpsPerWarpgroup && blocksPerSm == 1 &&
                   target.has(Feature::SetMaxNReg);
  producerWarps = movesRegisters ? warpsPerWarpgroup : wantedWarps;
}

int Roles::registersAtLaunch() const {
  return std::min(registersPerLane / warpsPerFile(*this) / 8 * 8, Target::maxRegistersPerThread);
}

int Roles::registersAvailable() const {
  int all = registersAtLaunch(), sharers = warpsPerFile(*this);
  return movesRegisters ? (all * sharers - keptByProducer(*this)) / (sharers - 1) / 8 * 8 : all;
}

int64_t Roles::sharedAvailable(const Target &target) const {
  return std::min(target.sharedBytesPerBlock,
                  target.sharedBytesPerSm / blocksPerSm - Target::reservedSharedBytes);
}

double Roles::launchCycles(const MatmulCosts &costs) const {
  return producerWarps ? costs.specializedLaunch + costs.launchPerGroup * groups : costs.launch;
}

double Roles::waitCycles(const MatmulCosts &costs) const {
  return producerWarps ? costs.ringWait : costs.barrier;
}

double Roles::independentWarpgroups() const {
  return std::min(1.0 * consumerWarps() / warpsPerWarpgroup, producerWarps ? INFINITY : 1.0);
}

void Roles::launch(KernelBuilder &kernel, const Dim &grid, int cluster) const {
  kernel.op().setWarps(allWarps());
  kernel.op().setGrid(grid);
  kernel.op().setCluster(cluster);
  kernel.op().setBlocksPerSm(blocksPerSm);
}

void Roles::specialize(KernelBuilder &kernel, llvm::function_ref<void(Dim)> consume,
                       llvm::ArrayRef<Producer> producers, llvm::function_ref<void(Dim)> issue,
                       llvm::function_ref<void()> help) const {
  auto moved = [&](int count) {
    return movesRegisters ? kernel.getI32IntegerAttr(count) : nullptr;
  };
  auto op = RolesOp::create(kernel);
  mlir::OpBuilder::InsertionGuard guard(kernel);
  kernel.createBlock(&op.getRegion());
  auto add = [&](int count, int each, int registers, bool single,
                 llvm::function_ref<void(Dim)> body) {
    kernel.fillIndexed(RoleOp::create(kernel, count, each, moved(registers), single), count, body);
  };
  add(groups, groupWarps(), registersAvailable(), /*single=*/false, consume);
  if (helperWarps)
    add(1, helperWarps, registersAvailable(), /*single=*/false, [&](Dim) { help(); });

  int spare = producerWarps;
  for (const Producer &producer : producers)
    spare -= std::max(producer.warps, 1);
  // With only one warp to spare, that one serves all groups.
  int issuers = issue ? std::min(groups, spare) : 0;
  spare -= issuers;
  // The warps that are left idle beside the first single thread.
  for (const Producer &producer : producers)
    add(1, producer.warps ? producer.warps : 1 + std::exchange(spare, 0), keptByProducer(*this),
        /*single=*/producer.warps == 0, [&](Dim) { producer.run(); });
  if (issue)
    add(issuers, 1, keptByProducer(*this), /*single=*/true, issue);
}

} // namespace warpsmith::schedules
