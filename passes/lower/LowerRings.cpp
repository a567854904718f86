// Rings. With TMA each stage has two mbarriers: `full` counts the producers and the bytes that they
// announced, and `empty` counts the consumers' warps. With cp.async there are only commit groups.
// In tensor memory, `full` counts the end of the products instead.

#include "passes/lower/KernelLowering.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::lower {

static constexpr int barrierBytes = 8;

static bool isInTensorMemory(Value ring) { return isa<TmemRingType>(ring.getType()); }

Int KernelLowering::read(Value variable) {
  return {builder, LLVM::LoadOp::create(builder, builder.getI32Type(), variable)};
}

static bool feedsTensorCores(Value ring) {
  return llvm::any_of(ring.getUsers(),
                      [](Operation *user) { return isa<WaitOp>(user) && isInIssuingRole(user); });
}

/// The roles that fill a TMA ring.
static int countProducers(Value ring) {
  SmallPtrSet<Operation *, 2> roles;
  for (Operation *user : ring.getUsers())
    if (isa<AcquireOp>(user))
      roles.insert(user->getParentOfType<RoleOp>());
  return std::max<int>(roles.size(), 1);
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
  int blocks = op.getMulticast() ? kernel.getCluster() : 1;
  addRing(op, {.stages = op.getType().getStages(),
               .barriers = op.getConsumers() ? op.getBarriers() : std::nullopt,
               .releases = int(op.getConsumers().value_or(0)) * blocks,
               .multicast = op.getMulticast(),
               .isRelayed = isPaired() && feedsTensorCores(op)});
  set(op, sharedAt(*op.getOffset(), 0));
}

Value KernelLowering::fullBarrier(Ring &ring, Int stage) {
  return advance(builder, sharedAt(*ring.barriers, 0), stage * barrierBytes);
}

Value KernelLowering::emptyBarrier(Ring &ring, Int stage) {
  return fullBarrier(ring, stage + ring.stages);
}

void KernelLowering::initializeBarriers(Int warp) {
  SmallVector<Ring *> withBarriers;
  SmallVector<int> producers;
  for (auto &[value, ring] : rings)
    if (ring.barriers) {
      withBarriers.push_back(&ring);
      producers.push_back(countProducers(value));
    }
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
  inOneThread(warp.equals(0), [&] {
    for (auto [ring, count] : llvm::zip_equal(withBarriers, producers)) {
      Int arrivals = ring->isRelayed ? constant(count + 1) - rank() : constant(count);
      for (int stage = 0; stage < ring->stages; ++stage)
        NVVM::MBarrierInitOp::create(builder, fullBarrier(*ring, constant(stage)), arrivals,
                                     Value());
    }
    NVVM::FenceMbarrierInitOp::create(builder);
  });
  inOneThread(warp.equals(1 % warps), [&] {
    for (Ring *ring : withBarriers) {
      for (int stage = 0; stage < ring->stages; ++stage)
        NVVM::MBarrierInitOp::create(builder, emptyBarrier(*ring, constant(stage)),
                                     constant(ring->releases), Value());
    }
    NVVM::FenceMbarrierInitOp::create(builder);
  });

  bool signalsPeers = llvm::any_of(withBarriers, [](Ring *ring) { return ring->multicast; });
  if (!signalsPeers)
    return sync(SyncScope::Group);
  meetCluster(builder);
}

/// No block may exit while a peer or the tensor cores can still arrive on its barriers, so the
/// producer of such a ring stays until every stage has come back.
void KernelLowering::awaitReleases(RoleOp role) {
  SetVector<Value> filled;
  role.walk([&](AcquireOp op) { filled.insert(op.getRing()); });
  for (Value value : filled) {
    Ring &ring = rings[value];
    bool arrivesLate = ring.multicast || feedsTensorCores(value);
    for (int stage = 0; arrivesLate && stage < ring.stages; ++stage) {
      waitForParity(emptyBarrier(ring, read(ring.filling.stage)), read(ring.filling.parity));
      step(ring.filling, ring.stages);
    }
  }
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

void KernelLowering::bindStage(Value ring, const Cursor &cursor, ValueRange tiles) {
  if (auto sums = dyn_cast<TmemRingType>(ring.getType()))
    return set(tiles.front(), getInt(ring) + read(cursor.stage) * sums.getTile().getPitch());
  auto type = cast<RingType>(ring.getType());
  Value stage = advance(builder, get(ring), read(cursor.stage) * type.getStageBytes());
  for (auto [index, tile] : llvm::enumerate(tiles))
    set(tile, advance(builder, stage, constant(type.getTileOffset(index))));
}

void KernelLowering::lower(AcquireOp op) {
  Ring &ring = rings[op.getRing()];
  if (isInTensorMemory(op.getRing())) {
    waitForParity(emptyBarrier(ring, read(ring.filling.stage)), read(ring.filling.parity));
    fenceAfterSync();
  } else if (ring.barriers) {
    Int stage = read(ring.filling.stage);
    int bytes = 0;
    bool fillsAll = countProducers(op.getRing()) == 1;
    for (Value tile : op.getTiles())
      bytes += fillsAll || !tile.use_empty() ? cast<SmemType>(tile.getType()).getBytes() : 0;
    waitForParity(emptyBarrier(ring, stage), read(ring.filling.parity));
    NVVM::MBarrierArriveExpectTxOp::create(builder, Type(), fullBarrier(ring, stage),
                                           constant(bytes), NVVM::MemScopeKind::CTA,
                                           /*relaxed=*/false, Value());
  }
  bindStage(op.getRing(), ring.filling, op.getTiles());
}

void KernelLowering::lower(CommitOp op) {
  Ring &ring = rings[op.getRing()];
  if (isInTensorMemory(op.getRing()))
    arriveAfterProducts(fullBarrier(ring, read(ring.filling.stage)));
  else if (!ring.barriers)
    NVVM::CpAsyncCommitGroupOp::create(builder);
  step(ring.filling, ring.stages);
}

void KernelLowering::lower(WaitOp op) {
  Ring &ring = rings[op.getRing()];
  int stages = ring.stages;
  if (ring.barriers) {
    Value full = fullBarrier(ring, read(ring.reading.stage));
    waitForParity(full, read(ring.reading.parity));
    if (ring.isRelayed && isInIssuingRole(op))
      emitIf(builder, rank().equals(1), [&] {
        NVVM::MBarrierArriveOp::create(builder, Type(), inPeer(builder, full, constant(0)),
                                       Value());
      });
    if (isInTensorMemory(op.getRing()) || isInIssuingRole(op))
      fenceAfterSync();
  } else {
    NVVM::CpAsyncWaitGroupOp::create(builder, stages - 2);
    sync(SyncScope::Group);
  }
  bindStage(op.getRing(), ring.reading, op.getTiles());
  step(ring.reading, stages);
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
  if (!ring.barriers)
    return;
  Value barrier = emptyBarrier(ring, read(ring.releasing.stage));
  if (isInIssuingRole(op)) {
    arriveAfterProducts(barrier);
    return step(ring.releasing, ring.stages);
  }
  if (isInTensorMemory(op.getRing())) {
    fenceBeforeSync();
    NVVM::SyncWarpOp::create(builder, constant(-1));
  }
  bool multicast = ring.multicast;
  Int lane = thread() % warpSize;
  // Lane r signals block r. Cluster scope would put a full memory fence in the main loop.
  emitIf(builder, lane.isBelow(multicast ? kernel.getCluster() : 1), [&] {
    if (multicast)
      barrier = inPeer(builder, barrier, lane);
    NVVM::MBarrierArriveOp::create(builder, Type(), barrier, Value());
  });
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
