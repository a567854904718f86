// Rings. With TMA each stage has two mbarriers: `full` counts the producers and the bytes that they
// announced, and `empty` counts the consumers' warps. With cp.async there are only commit groups.
// LowerTmemRings.cpp has the kinds of ring that tcgen05 takes part in.

#include "passes/lower/KernelLowering.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::lower {

static constexpr int barrierBytes = 8;

Int KernelLowering::read(Value variable) {
  return {builder, LLVM::LoadOp::create(builder, builder.getI32Type(), variable)};
}

static bool feedsTensorCores(Value ring) {
  return llvm::any_of(ring.getUsers(),
                      [](Operation *user) { return isa<WaitOp>(user) && isInIssuingRole(user); });
}

/// Whether `role` fills its tiles of `ring` with cp.async.
static bool gathers(RoleOp role, Value ring) {
  return role && llvm::any_of(ring.getUsers(), [&](Operation *user) {
           return isa<CopyRowsOp>(user) && role->isAncestor(user);
         });
}

/// The threads that fill a TMA ring: one for each role, or all of one that gathers.
static int countProducers(Value ring) {
  DenseMap<Operation *, int> roles;
  for (Operation *user : ring.getUsers())
    if (auto role = user->getParentOfType<RoleOp>(); isa<AcquireOp>(user))
      roles[role] = gathers(role, ring) ? role.getWarps() * warpSize : 1;
  return std::max(llvm::sum_of(llvm::make_second_range(roles), 0), 1);
}

void KernelLowering::addRing(Value value, Ring ring) {
  auto variable = [&](int initial) -> Value {
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointAfterValue(sharedBase);
    Value slot = LLVM::AllocaOp::create(builder, builder.getType<LLVM::LLVMPointerType>(),
                                        builder.getI32Type(), constant(1));
    LLVM::StoreOp::create(builder, constant(initial), slot);
    return slot;
  };
  // A fresh barrier lets a wait for parity 1 through, so the producer finds every stage free.
  ring.filling = {variable(0), variable(1)};
  ring.reading = {variable(0), variable(0)};
  ring.releasing = {variable(0), variable(0)};
  rings[value] = ring;
}

void KernelLowering::lower(RingOp op) {
  RingType type = op.getType();
  int blocks = op.getMulticast() ? kernel.getCluster() : 1;
  Ring ring{.kind = op.getConsumers() ? &tmaRing : &cpAsyncRing,
            .stages = type.getStages(),
            .barriers = op.getConsumers() ? op.getBarriers() : std::nullopt,
            .commits = countProducers(op),
            .releases = int(op.getConsumers().value_or(0)) * blocks,
            .multicast = op.getMulticast(),
            .isGathered = llvm::any_of(op->getUsers(), llvm::IsaPred<CopyRowsOp>),
            .isRelayed = isPaired() && feedsTensorCores(op),
            .isFreedFromAfar = op.getMulticast() || feedsTensorCores(op)};
  for (size_t index = 0; index <= type.getTiles().size(); ++index)
    ring.offsets.push_back(type.getTileOffset(index));
  for (SmemType tile : type.getTiles())
    ring.bytes += tile.getBytes();
  addRing(op, ring);
  set(op, sharedAt(*op.getOffset(), 0));
}

Value KernelLowering::fullBarrier(Ring &ring, Int stage) {
  int ofGroup = ring.groups > 1 ? 2 * ring.stages * barrierBytes : 0;
  return advance(builder, sharedAt(*ring.barriers, ofGroup), stage * barrierBytes);
}

Value KernelLowering::emptyBarrier(Ring &ring, Int stage) {
  return fullBarrier(ring, stage + ring.stages);
}

void KernelLowering::initializeBarriers(Int warp) {
  SmallVector<Ring *> withBarriers;
  for (Ring &ring : llvm::make_second_range(rings))
    if (ring.barriers)
      withBarriers.push_back(&ring);
  if (withBarriers.empty())
    return;

  // Three warps share this set-up, since every copy waits for it.
  int warps = kernel.getWarps();
  inOneThread(warp.equals(warps - 1), [&] {
    for (BlockArgument argument : kernel.getArguments())
      if (isa<TensorMapType>(argument.getType()))
        NVVM::PrefetchOp::create(builder, nullptr, nullptr, get(argument), Value(),
                                 /*tensormap=*/true);
  });
  auto forEachStage = [&](Ring &ring, function_ref<void(Int)> visit) {
    for (int index = 0; index < ring.groups * ring.stages; ++index)
      visit(constant(index / ring.stages * 2 * ring.stages + index % ring.stages));
  };
  inOneThread(warp.equals(0), [&] {
    for (Ring *ring : withBarriers) {
      Int arrivals =
          ring->isRelayed ? constant(ring->commits + 1) - rank() : constant(ring->commits);
      forEachStage(*ring, [&](Int stage) {
        NVVM::MBarrierInitOp::create(builder, fullBarrier(*ring, stage), arrivals, Value());
      });
    }
    NVVM::FenceMbarrierInitOp::create(builder);
  });
  inOneThread(warp.equals(1 % warps), [&] {
    for (Ring *ring : withBarriers)
      forEachStage(*ring, [&](Int stage) {
        NVVM::MBarrierInitOp::create(builder, emptyBarrier(*ring, stage), constant(ring->releases),
                                     Value());
      });
    NVVM::FenceMbarrierInitOp::create(builder);
  });

  if (isPaired() || llvm::any_of(withBarriers, [](Ring *ring) { return ring->multicast; }))
    return meetCluster(builder);
  sync(SyncScope::Group);
}

/// No block may exit while a peer or the tensor cores can still arrive on its barriers, so the
/// producer of such a ring stays until every stage has come back. One that gathers waits only for
/// its own copies.
void KernelLowering::awaitReleases(RoleOp role) {
  SetVector<Value> filled;
  role.walk([&](AcquireOp op) { filled.insert(op.getRing()); });
  for (Value value : filled) {
    Ring &ring = rings[value];
    if (gathers(role, value)) {
      NVVM::CpAsyncCommitGroupOp::create(builder);
      NVVM::CpAsyncWaitGroupOp::create(builder, 0);
      continue;
    }
    for (int stage = 0; ring.isFreedFromAfar && stage < ring.stages; ++stage) {
      // With TMA, acquiring would also announce bytes.
      ring.bytes ? awaitEmpty(ring) : ring.kind->acquire(*this, ring);
      step(ring.filling, ring.stages);
    }
  }
}

void KernelLowering::awaitFull(Ring &ring) {
  Value full = fullBarrier(ring, read(ring.reading.stage));
  waitForParity(full, read(ring.reading.parity));
  // Tensor cores read through the other proxy than cp.async writes.
  if (ring.isGathered && (target.has(Feature::Wgmma) || target.has(Feature::Tcgen05)))
    fenceAsyncProxy(builder);
}

void KernelLowering::awaitEmpty(Ring &ring) {
  waitForParity(emptyBarrier(ring, read(ring.filling.stage)), read(ring.filling.parity));
}

/// Spins in a loop that LLVM can see. With one in inline PTX, descriptors lose uniform registers.
void KernelLowering::waitForParity(Value barrier, Int parity) {
  scf::WhileOp::create(
      builder, TypeRange(), ValueRange(),
      [&](OpBuilder &, Location, ValueRange) {
        Value done =
            NVVM::MBarrierTryWaitOp::create(builder, builder.getI1Type(), barrier, parity, Value());
        scf::ConditionOp::create(builder, Int(builder, done).equals(0), ValueRange());
      },
      [&](OpBuilder &, Location, ValueRange) { scf::YieldOp::create(builder); });
}

void KernelLowering::step(const Cursor &cursor, int stages) {
  Int next = read(cursor.stage) + 1, parity = read(cursor.parity), wraps = next.equals(stages);
  LLVM::StoreOp::create(builder, wraps.select(constant(0), next), cursor.stage);
  LLVM::StoreOp::create(builder, wraps.select(parity ^ 1, parity), cursor.parity);
}

void KernelLowering::bindStage(Value value, const Cursor &cursor, ValueRange tiles) {
  Ring &ring = rings[value];
  Value stage = advance(builder, get(value),
                        read(cursor.stage) * ring.offsets.back() +
                            Int(builder, group.index) * ring.groupPitch);
  for (auto [tile, offset] : llvm::zip(tiles, ring.offsets))
    set(tile, advance(builder, stage, constant(offset)));
}

const KernelLowering::RingKind KernelLowering::cpAsyncRing{
    .acquire = [](KernelLowering &, Ring &) {},
    .commit = [](KernelLowering &self,
                 Ring &) { NVVM::CpAsyncCommitGroupOp::create(self.builder); },
    .wait =
        [](KernelLowering &self, Ring &ring) {
          NVVM::CpAsyncWaitGroupOp::create(self.builder, ring.stages - 2);
          self.sync(SyncScope::Group);
        },
    .release = [](KernelLowering &, Ring &) {},
};

const KernelLowering::RingKind KernelLowering::tmaRing{
    .acquire =
        [](KernelLowering &self, Ring &ring) {
          self.awaitEmpty(ring);
          NVVM::MBarrierArriveExpectTxOp::create(
              self.builder, Type(), self.fullBarrier(ring, self.read(ring.filling.stage)),
              self.constant(ring.bytes), NVVM::MemScopeKind::CTA, /*relaxed=*/false, Value());
        },
    .commit = [](KernelLowering &, Ring &) {},
    .wait = [](KernelLowering &self, Ring &ring) { self.awaitFull(ring); },
    .release =
        [](KernelLowering &self, Ring &ring) {
          Value barrier = self.emptyBarrier(ring, self.read(ring.releasing.stage));
          Int lane = self.thread() % warpSize;
          // Lane r signals block r. Cluster scope would put a full memory fence in the main loop.
          emitIf(self.builder, lane.isBelow(ring.multicast ? self.kernel.getCluster() : 1), [&] {
            if (ring.multicast)
              barrier = inPeer(self.builder, barrier, lane);
            NVVM::MBarrierArriveOp::create(self.builder, Type(), barrier, Value());
          });
        },
};

const KernelLowering::RingKind KernelLowering::gatheredRing{
    .acquire = [](KernelLowering &self, Ring &ring) { self.awaitEmpty(ring); },
    .commit =
        [](KernelLowering &self, Ring &ring) {
          NVVM::CpAsyncMBarrierArriveOp::create(
              self.builder, self.fullBarrier(ring, self.read(ring.filling.stage)), /*noinc=*/true);
        },
    .wait = tmaRing.wait,
    .release = tmaRing.release,
};

const KernelLowering::RingKind &KernelLowering::kindOf(Operation *step) {
  const RingKind *kind = rings[step->getOperand(0)].kind;
  if (kind == &tmaRing && gathers(step->getParentOfType<RoleOp>(), step->getOperand(0)))
    return gatheredRing;
  return kind == &tmaRing && isInIssuingRole(step) ? factorRing : *kind;
}

void KernelLowering::lower(AcquireOp op) {
  Ring &ring = rings[op.getRing()];
  // Of several producers, each announces the tiles that it fills.
  if (ring.kind == &tmaRing && ring.commits > 1) {
    ring.bytes = 0;
    for (Value tile : op.getTiles())
      ring.bytes += tile.use_empty() ? 0 : cast<SmemType>(tile.getType()).getBytes();
  }
  kindOf(op).acquire(*this, ring);
  bindStage(op.getRing(), ring.filling, op.getTiles());
}

void KernelLowering::lower(CommitOp op) {
  Ring &ring = rings[op.getRing()];
  kindOf(op).commit(*this, ring);
  step(ring.filling, ring.stages);
}

/// Whether the role of `wait` gives each stage of that ring back before it takes the next.
static bool holdsOneAtATime(WaitOp wait) {
  auto usesRing = [&](Operation *op) {
    return llvm::is_contained(op->getOperands(), wait.getRing());
  };
  auto stop = [&](Operation *op) {
    return usesRing(op) ? WalkResult::interrupt() : WalkResult::advance();
  };
  WalkResult walk = wait->getParentOfType<RoleOp>().walk([&](WaitOp each) {
    Operation *next = each->getNextNode();
    while (usesRing(each) && next && !next->walk(stop).wasInterrupted())
      next = next->getNextNode();
    return !usesRing(each) || isa_and_present<ReleaseOp>(next) ? WalkResult::advance()
                                                               : WalkResult::interrupt();
  });
  return !walk.wasInterrupted();
}

void KernelLowering::lower(WaitOp op) {
  Ring &ring = rings[op.getRing()];
  kindOf(op).wait(*this, ring);
  // LLVM cannot see that the two cursors then agree, and one thread's instructions add up.
  if (isInIssuingRole(op) && holdsOneAtATime(op))
    LLVM::StoreOp::create(builder, read(ring.reading.stage), ring.releasing.stage);
  bindStage(op.getRing(), ring.reading, op.getTiles());
  if (&kindOf(op) == &factorRing) {
    constexpr int unit = 16;
    Int stage = descriptorStart(get(op.getRing())) +
                read(ring.reading.stage) * (ring.offsets.back() / unit);
    for (auto [tile, offset] : llvm::zip(op.getTiles(), ring.offsets))
      descriptorStarts[get(tile)] = stage + offset / unit;
  }
  step(ring.reading, ring.stages);
}

bool KernelLowering::mayLoadFromTmaStage(Operation &op) {
  auto load = dyn_cast<LoadOp>(op);
  if (!load || llvm::none_of(rings, [](auto &ring) { return ring.second.barriers.has_value(); }))
    return false;
  Operation *source = load.getSource().getDefiningOp();
  while (isa_and_present<SubviewOp, ReuseOp>(source))
    source = source->getOperand(0).getDefiningOp();
  return !isa_and_present<AllocOp>(source);
}

/// Waits for the warp's loads. A release could overtake them, and TMA would overwrite their data.
void KernelLowering::finishLoads() {
  fenceAsyncProxy(builder);
  NVVM::SyncWarpOp::create(builder, constant(-1));
}

void KernelLowering::lower(ReleaseOp op) {
  Ring &ring = rings[op.getRing()];
  kindOf(op).release(*this, ring);
  if (ring.barriers)
    step(ring.releasing, ring.stages);
}

void KernelLowering::lower(SkipOp op) {
  Ring &ring = rings[op.getRing()];
  int stages = ring.stages;
  Int ahead = read(ring.reading.stage) + getInt(op.getCount());
  LLVM::StoreOp::create(builder, read(ring.reading.parity) ^ (ahead / stages & 1),
                        ring.reading.parity);
  LLVM::StoreOp::create(builder, ahead % stages, ring.reading.stage);
  LLVM::StoreOp::create(builder, ahead % stages, ring.releasing.stage);
}

void KernelLowering::lower(CloseOp op) {
  if (!rings[op.getRing()].barriers)
    NVVM::CpAsyncWaitGroupOp::create(builder, 0);
  sync(SyncScope::Role);
}

} // namespace warpsmith::lower
