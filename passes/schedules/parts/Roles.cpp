#include "passes/schedules/parts/Roles.h"

using namespace warpsmith::tile;

namespace warpsmith::schedules {

/// An SM has four register files. A warp lives in one of them, and gets its registers in eights.
static constexpr int files = 4, registersPerLane = Target::registersPerSm / files / warpSize;

static int warpsPerFile(const Roles &roles) {
  return llvm::divideCeil((roles.consumerWarps() + roles.producerWarps) * roles.blocksPerSm, files);
}

static int keptByProducer(const Roles &roles) { return roles.consumerWarps() > 8 ? 32 : 40; }

void Roles::addProducer(int wantedWarps, const Target &target) {
  movesRegisters = wantedWarps && isPersistent && consumerWarps() > warpsPerWarpgroup &&
                   blocksPerSm == 1 && target.has(Feature::SetMaxNReg);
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
  kernel.op().setWarps(consumerWarps() + producerWarps);
  kernel.op().setGrid(grid);
  kernel.op().setCluster(cluster);
  kernel.op().setBlocksPerSm(blocksPerSm);
}

void Roles::specialize(KernelBuilder &kernel, llvm::function_ref<void(Dim)> consume,
                       llvm::function_ref<void()> produce, llvm::function_ref<void()> issue) const {
  auto moved = [&](int count) {
    return movesRegisters ? kernel.getI32IntegerAttr(count) : nullptr;
  };
  auto op = RolesOp::create(kernel);
  mlir::OpBuilder::InsertionGuard guard(kernel);
  kernel.createBlock(&op.getRegion());
  kernel.fillIndexed(RoleOp::create(kernel, groups, groupWarps(), moved(registersAvailable()),
                                    /*single=*/false),
                     groups, consume);
  auto addSingle = [&](int count, llvm::function_ref<void()> body) {
    kernel.fillIndexed(
        RoleOp::create(kernel, /*groups=*/1, count, moved(keptByProducer(*this)), /*single=*/true),
        1, [&](Dim) { body(); });
  };
  addSingle(producerWarps - bool(issue), produce);
  if (issue)
    addSingle(1, issue);
}

} // namespace warpsmith::schedules
