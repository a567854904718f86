#include "passes/lower/Lowerable.h"

#include "arch-tables/Target.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::lower {

static std::optional<Feature> featureNeeded(Operation *op, const Target &target) {
  using Need = std::optional<Feature>;
  auto when = [](bool needed, Feature feature) { return needed ? Need(feature) : std::nullopt; };
  return llvm::TypeSwitch<Operation *, Need>(op)
      .Case([&](KernelOp kernel) { return when(kernel.getCluster() > 1, Feature::Clusters); })
      .Case([&](RankOp) { return Feature::Clusters; })
      .Case([&](SyncOp sync) {
        return when(sync.getScope() == SyncScope::Cluster, Feature::Clusters);
      })
      .Case([&](ReduceOp reduce) { return when(reduce.getCluster(), Feature::Clusters); })
      .Case([&](LoadOp load) { return when(bool(load.getRank()), Feature::Clusters); })
      .Case([&](GatherSharedOp gather) { return when(gather.getPeers(), Feature::Clusters); })
      .Case([&](RoleOp role) { return when(bool(role.getRegisters()), Feature::SetMaxNReg); })
      .Case([&](RingOp ring) {
        return when(ring.getType().getEngine() == CopyEngine::Tma,
                    ring.getMulticast() ? Feature::TmaMulticast : Feature::Tma);
      })
      .Case([](GridDepOp) { return Feature::GridDependency; })
      .Case<CopyOutOp, DrainOp, PrefetchOp>([](auto) { return Feature::Tma; })
      .Case([](MmaOp mma) {
        return mma.isWarpgroup()                        ? Feature::Wgmma
               : mma.getOperandElementType().isFloat(8) ? Feature::Fp8Mma
                                                        : Feature::MmaSync;
      })
      .Case([](ScaledMmaOp) { return Feature::BlockScaledMma; })
      .Case<TmemRingOp, TmemMmaOp, TmemLoadOp, TmemStoreOp>([](auto) { return Feature::Tcgen05; })
      .Case([](AwaitOp) { return Feature::Wgmma; })
      .Case([&](PublishOp) { return when(!target.has(Feature::Tcgen05), Feature::Wgmma); })
      .Default(std::nullopt);
}

static bool lacksSharedMemory(Operation *op) {
  return llvm::TypeSwitch<Operation *, bool>(op)
      .Case([](KernelOp kernel) { return !kernel.getSharedBytes(); })
      .Case<AllocOp, TicketOp>([](auto user) { return !user.getOffset(); })
      .Case<ReduceOp, ScanOp>([](auto user) { return user.getSharedBytes() && !user.getOffset(); })
      .Case([](RingOp ring) {
        return !ring.getOffset() || (ring.getConsumers() && !ring.getBarriers());
      })
      .Case([](TmemRingOp ring) {
        return (ring.allocates() && !ring.getOffset()) || !ring.getBarriers();
      })
      .Default(false);
}

/// Ops of other dialects are copied as they are, apart from the control flow that carries tiles.
static LogicalResult checkForeign(Operation *op) {
  bool carriesTiles = isa<scf::ForOp, scf::IfOp, scf::YieldOp>(op);
  if (op->getNumRegions() && !carriesTiles)
    return op->emitOpError("is not control flow that a kernel can hold");
  for (TypeRange types : {TypeRange(op->getOperands()), TypeRange(op->getResults())})
    for (Type type : types)
      if (isa<TileDialect>(type.getDialect()) &&
          (!carriesTiles || isa<RingType, TmemRingType>(type)))
        return op->emitOpError("cannot take or give ") << type;
  return success();
}

LogicalResult checkLowerable(KernelOp kernel) {
  const Target &target = *findTarget(kernel.getTarget());
  WalkResult walk = kernel.walk<WalkOrder::PreOrder>([&](Operation *op) -> WalkResult {
    if (lacksSharedMemory(op))
      return op->emitOpError("has no shared-memory plan; run tile-allocate-shared first");
    if (std::optional<Feature> feature = featureNeeded(op, target);
        feature && !target.has(*feature))
      return op->emitError(whyLacks(target, *feature));
    return isa_and_present<TileDialect>(op->getDialect()) ? success() : checkForeign(op);
  });
  return failure(walk.wasInterrupted());
}

} // namespace warpsmith::lower
