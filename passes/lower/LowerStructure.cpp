// Control flow, warp roles, barriers, and where in a layout a thread sits.

#include "dialects/tile/Branches.h"
#include "passes/lower/InlinePtx.h"
#include "passes/lower/KernelLowering.h"

#include "mlir/Transforms/RegionUtils.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::lower {

//===----------------------------------------------------------------------===//
// Control flow
//===----------------------------------------------------------------------===//

void KernelLowering::lower(scf::ForOp op) {
  auto loop = scf::ForOp::create(builder, get(op.getLowerBound()), get(op.getUpperBound()),
                                 get(op.getStep()), flatten(op.getInitArgs()),
                                 [&](OpBuilder &, Location, Value index, ValueRange carried) {
                                   set(op.getInductionVar(), index);
                                   unflatten(op.getRegionIterArgs(), carried);
                                   lowerBlock(*op.getBody());
                                   scf::YieldOp::create(builder, flatten(op.getYieldedValues()));
                                 });
  loop.setUnsignedCmp(op.getUnsignedCmp());
  unflatten(op.getResults(), loop.getResults());
}

/// Lowers `block` with addresses that cannot be hoisted, as they would take too many registers.
void KernelLowering::lowerWithOwnAddresses(Block &block) {
  Int opaque(builder, ptx::pin(builder, group.thread).front());
  llvm::SaveAndRestore<Value> ownThread(group.thread, opaque % group.threads());
  lowerBlock(block);
}

void KernelLowering::lower(scf::IfOp op) {
  bool isInLoop = op->getParentOfType<scf::ForOp>();
  auto branch = [&](Region &region) {
    return [&](OpBuilder &, Location) {
      Values results;
      if (!region.empty()) {
        SetVector<Value> outer;
        if (op->hasAttr(apartAttr))
          getUsedValuesDefinedAbove(region, outer);
        SmallVector<std::pair<Value, Values>> shared;
        for (Value frag : outer)
          if (isa<FragType>(frag.getType()))
            shared.emplace_back(frag,
                                std::exchange(lowered[frag], ptx::pin(builder, lowered[frag])));
        if (isInLoop)
          lowerWithOwnAddresses(region.front());
        else
          lowerBlock(region.front());
        results = flatten(region.front().getTerminator()->getOperands());
        for (auto &[frag, registers] : shared)
          lowered[frag] = registers;
      }
      scf::YieldOp::create(builder, results);
    };
  };
  auto lowering = scf::IfOp::create(builder, get(op.getCondition()), branch(op.getThenRegion()),
                                    branch(op.getElseRegion()));
  unflatten(op.getResults(), lowering.getResults());
}

Int KernelLowering::clusterIndex() {
  return Int(builder, NVVM::BlockIdXOp::create(builder, builder.getI32Type())) /
         kernel.getCluster();
}

void KernelLowering::lower(ClusterIndexOp op) { set(op, clusterIndex()); }

Int KernelLowering::rank() {
  return {builder, NVVM::ClusterId::create(builder, builder.getI32Type())};
}

void KernelLowering::lower(RankOp op) { set(op, rank()); }

void KernelLowering::lower(WorkOp op) {
  Int first = clusterIndex();
  Int stride =
      Int(builder, NVVM::GridDimXOp::create(builder, builder.getI32Type())) / kernel.getCluster();
  if (op.getAlternating()) {
    first = first + stride * Int(builder, group.index);
    stride = stride * group.count;
  }
  scf::ForOp::create(builder, first, get(op.getCount()), stride, ValueRange(),
                     [&](OpBuilder &, Location, Value item, ValueRange) {
                       set(op.getBody()->getArgument(0), item);
                       lowerWithOwnAddresses(*op.getBody());
                       scf::YieldOp::create(builder);
                     });
}

//===----------------------------------------------------------------------===//
// Roles
//===----------------------------------------------------------------------===//

void KernelLowering::lower(RolesOp op) {
  // The shuffle tells ptxas that a warp takes the branches below as one. Only then does it keep
  // ring cursors and descriptors in uniform registers.
  Int warp(builder, shuffle(NVVM::ShflKind::idx, thread() / warpSize, constant(0)));
  warp = warp % llvm::PowerOf2Ceil(kernel.getWarps());
  if (op == *kernel.getOps<RolesOp>().begin())
    initializeBarriers(warp);
  lowerRoles(llvm::to_vector(op.getOps<RoleOp>()), warp, 0);
}

void KernelLowering::inOneThread(Int isChosenWarp, function_ref<void()> body) {
  emitIf(builder, isChosenWarp, [&] {
    // ptxas knows that an elected thread is alone, and keeps its values in uniform registers.
    Value chosen = target.has(Feature::ElectSync)
                       ? NVVM::ElectSyncOp::create(builder, builder.getI1Type(), Value())
                       : Value((thread() % warpSize).equals(0));
    emitIf(builder, chosen, body);
    NVVM::SyncWarpOp::create(builder, constant(-1));
  });
}

void KernelLowering::setRegisterCount(int count) {
  int atEntry = Target::registersPerSm / (kernel.getWarps() * warpSize * kernel.getBlocksPerSm());
  NVVM::SetMaxRegisterOp::create(builder, count,
                                 count < atEntry ? NVVM::SetMaxRegisterAction::decrease
                                                 : NVVM::SetMaxRegisterAction::increase);
}

/// One chain of if and else, which is the only shape in which ptxas honours setmaxnreg.
void KernelLowering::lowerRoles(ArrayRef<RoleOp> roles, Int warp, int firstWarp) {
  RoleOp role = roles.front();
  int end = firstWarp + role.getGroups() * role.getWarps();
  // Roles that share a warpgroup must run the same setmaxnreg, so it comes before they part.
  if (role.getRegisters() && firstWarp % warpsPerWarpgroup == 0 && end % warpsPerWarpgroup)
    setRegisterCount(*role.getRegisters());
  if (roles.size() == 1)
    return lowerRole(role, warp, firstWarp);
  auto branch = scf::IfOp::create(builder, warp.isBelow(end), /*withElseRegion=*/true);
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(branch.thenBlock());
  lowerRole(role, warp, firstWarp);
  builder.setInsertionPointToStart(branch.elseBlock());
  lowerRoles(roles.drop_front(), warp, end);
}

/// Makes a finished role join the other roles' cluster barriers, which count every warp.
static void attendOthersSyncs(Builder &builder, RoleOp role) {
  for (RoleOp other : role->getBlock()->getOps<RoleOp>())
    for (SyncOp sync : other.getOps<SyncOp>())
      if (other != role && sync.getScope() == SyncScope::Cluster)
        meetCluster(builder);
}

void KernelLowering::lowerRole(RoleOp role, Int warp, int firstWarp) {
  if (role.getRegisters() && role.getGroups() * role.getWarps() % warpsPerWarpgroup == 0)
    setRegisterCount(*role.getRegisters());

  Group block = group, inner{.warps = int(role.getWarps()), .count = int(role.getGroups())};
  inner.index = inner.count == 1 ? constant(0) : (warp - firstWarp) / inner.warps;
  inner.thread = (thread() - firstWarp * warpSize) % inner.threads();
  bool takesTurns = role.walk([](TurnOp) { return WalkResult::interrupt(); }).wasInterrupted();
  if (!role.getSingle()) {
    inner.barrier = nextBarrier;
    inner.roleBarrier = inner.barrier + inner.count;
    inner.turnBarrier = inner.roleBarrier + 1;
    nextBarrier = inner.turnBarrier + (takesTurns ? inner.count : 0);
  }
  group = inner;
  set(role.getBody()->getArgument(0), group.index);

  if (takesTurns)
    emitIf(builder, Int(builder, group.index).equals(group.count - 1), [&] { passTurn(); });
  auto run = [&] {
    lowerBlock(*role.getBody());
    awaitReleases(role);
  };
  if (role.getSingle())
    inOneThread((warp - firstWarp - Int(builder, group.index) * group.warps).equals(0), run);
  else
    run();
  attendOthersSyncs(builder, role);
  group = block;
}

//===----------------------------------------------------------------------===//
// Barriers
//===----------------------------------------------------------------------===//

static void namedBarrier(Builder &builder, Int id, int threads) {
  NVVM::BarrierOp::create(builder, TypeRange(), id, Int(builder, threads), nullptr, Value());
}

void KernelLowering::sync(SyncScope scope) {
  if (group.barrier == 0) {
    NVVM::Barrier0Op::create(builder);
  } else if (scope == SyncScope::Role) {
    namedBarrier(builder, constant(group.roleBarrier), group.count * group.threads());
  } else {
    namedBarrier(builder, Int(builder, group.index) + group.barrier, group.threads());
  }
}

static bool mayFollowLoadFromPeer(SyncOp sync) {
  bool follows = !isa<KernelOp, RoleOp>(sync->getParentOp()), isEarlier = true;
  sync->getParentOfType<KernelOp>().walk([&](Operation *op) {
    isEarlier &= op != sync;
    auto load = dyn_cast<LoadOp>(op);
    auto reduce = dyn_cast<ReduceOp>(op);
    auto gather = dyn_cast<GatherSharedOp>(op);
    follows |= isEarlier && ((load && load.getRank()) || (reduce && reduce.getCluster()) ||
                             (gather && gather.getPeers()));
  });
  return follows;
}

void KernelLowering::lower(SyncOp op) {
  if (op.getScope() != SyncScope::Cluster)
    return sync(op.getScope());
  // A full release would wait for global stores too, which takes most of a microsecond. This one
  // does not wait for loads from a peer, but the acquire does.
  if (mayFollowLoadFromPeer(op))
    NVVM::FenceSyncRestrictOp::create(builder, NVVM::MemOrderKind::ACQUIRE);
  NVVM::FenceSyncRestrictOp::create(builder, NVVM::MemOrderKind::RELEASE);
  meetCluster(builder);
}

/// A group's turn barrier counts its own threads and those of the group before it.
void KernelLowering::passTurn() {
  Int next = (Int(builder, group.index) + 1) % group.count;
  NVVM::BarrierArriveOp::create(builder, next + group.turnBarrier, constant(2 * group.threads()));
}

void KernelLowering::lower(TurnOp op) {
  if (op.getAction() == TurnAction::Pass)
    return passTurn();
  namedBarrier(builder, Int(builder, group.index) + group.turnBarrier, 2 * group.threads());
}

void KernelLowering::lower(TicketOp op) {
  Type i32 = builder.getI32Type();
  Value slot = sharedAt(*op.getOffset(), sizeof(int32_t));
  // The barriers extend the one thread's release and acquire to its whole group.
  sync(SyncScope::Group);
  emitIf(builder, thread().equals(0), [&] {
    Value counter = elementAt(builder, get(op.getCounters()), i32, getInt(op.getIndex()));
    NVVM::MembarOp::create(builder, NVVM::MemScopeKind::GPU);
    Value drawn = LLVM::AtomicRMWOp::create(builder, LLVM::AtomicBinOp::add, counter, constant(1),
                                            LLVM::AtomicOrdering::monotonic, "device");
    NVVM::MembarOp::create(builder, NVVM::MemScopeKind::GPU);
    LLVM::StoreOp::create(builder, drawn, slot);
  });
  sync(SyncScope::Group);
  set(op, (getInt(op.getArrivals()) - read(slot)).equals(1));
}

//===----------------------------------------------------------------------===//
// Threads in layouts
//===----------------------------------------------------------------------===//

/// Calls `visit` with each lane and warp digit and its value in this thread.
static void forEachThreadDigit(const Layout &layout, Int thread,
                               function_ref<void(Digit, Int)> visit) {
  int below = 1;
  for (Digit digit : llvm::concat<const Digit>(layout.lanes(), layout.warps())) {
    visit(digit, thread / below % digit.size);
    below *= digit.size;
  }
}

ThreadPoint KernelLowering::threadPoint(const Layout &layout) {
  ThreadPoint point{constant(0), constant(0)};
  forEachThreadDigit(layout, thread(), [&](Digit digit, Int value) {
    if (digit.step.row)
      point.row = point.row + value * digit.step.row;
    if (digit.step.column)
      point.column = point.column + value * digit.step.column;
  });
  return point;
}

Value KernelLowering::isFirstHolder(const Layout &layout) {
  Value first;
  forEachThreadDigit(layout, thread(), [&](Digit digit, Int value) {
    if (digit.step == Point{})
      first = first ? Int(builder, first) & value.equals(0) : value.equals(0);
  });
  return first;
}

} // namespace warpsmith::lower
