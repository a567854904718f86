// Tensor memory's allocation, and the rings that tcgen05 takes part in.
//
// The issuing thread passes a stage on with tcgen05.commit, which arrives when its products have
// finished. A warp has waited for its loads and stores, and fences before it arrives. Both fence
// after each wait. In a pair only the first block issues, so warps arrive on that block's barriers.

#include "passes/lower/KernelLowering.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::lower {

void KernelLowering::fenceBeforeSync() {
  NVVM::Tcgen05FenceOp::create(builder, NVVM::Tcgen05FenceKind::BEFORE_THREAD_SYNC);
}

void KernelLowering::fenceAfterSync() {
  NVVM::Tcgen05FenceOp::create(builder, NVVM::Tcgen05FenceKind::AFTER_THREAD_SYNC);
}

bool KernelLowering::isPaired() {
  return kernel.getCluster() == 2 && !kernel.getOps<TmemRingOp>().empty();
}

NVVM::CTAGroupKind KernelLowering::blockGroup() {
  return isPaired() ? NVVM::CTAGroupKind::CTA_2 : NVVM::CTAGroupKind::CTA_1;
}

void KernelLowering::inIssuingBlock(function_ref<void()> body) {
  emitIf(builder, isPaired() ? Value(rank().equals(0)) : Value(), body);
}

//===----------------------------------------------------------------------===//
// Allocation
//===----------------------------------------------------------------------===//

static int allocatedWords(TmemRingOp op) { return llvm::PowerOf2Ceil(op.getWordsOfAll()); }

Value KernelLowering::allocateTensorMemory(TmemRingOp op) {
  Value slot = sharedAt(*op.getOffset(), 0);
  // A pair allocates together, so both blocks must have started.
  if (isPaired())
    meetCluster(builder);
  emitIf(builder, thread().isBelow(warpSize), [&] {
    NVVM::Tcgen05AllocOp::create(builder, slot, constant(allocatedWords(op)), blockGroup());
    NVVM::Tcgen05RelinquishAllocPermitOp::create(builder, blockGroup());
  });
  fenceBeforeSync();
  sync(SyncScope::Group);
  fenceAfterSync();
  auto space = static_cast<unsigned>(NVVM::NVVMMemorySpace::Tensor);
  return LLVM::IntToPtrOp::create(builder, builder.getType<LLVM::LLVMPointerType>(space),
                                  Value(read(slot)));
}

void KernelLowering::freeTensorMemory(TmemRingOp op) {
  fenceBeforeSync();
  isPaired() ? meetCluster(builder) : sync(SyncScope::Group);
  fenceAfterSync();
  emitIf(builder, thread().isBelow(warpSize), [&] {
    NVVM::Tcgen05DeallocOp::create(builder, get(op), constant(allocatedWords(op)), blockGroup());
  });
}

void KernelLowering::lower(TmemRingOp op) {
  TmemRingOp first = *kernel.getOps<TmemRingOp>().begin();
  set(op, op.allocates() ? allocateTensorMemory(op)
                         : advance(builder, get(first), constant(op.getWordsBefore())));

  TmemRingType type = op.getType();
  bool holdsSums = op.isFilledByProducts();
  int warps = warpsPerWarpgroup * kernel.getCluster();
  Ring ring{.kind = holdsSums ? &sumRing : &operandRing,
            .stages = type.getStages(),
            .groups = op.getGroups(),
            .groupPitch = type.getWords(),
            .barriers = op.getBarriers(),
            .commits = holdsSums ? 1 : warps,
            .releases = holdsSums ? warps : 1,
            .isFreedFromAfar = !holdsSums || isPaired()};
  for (size_t index = 0; index <= type.getTiles().size(); ++index)
    ring.offsets.push_back(type.getTileOffset(index));
  addRing(op, ring);
}

//===----------------------------------------------------------------------===//
// Kinds of ring
//===----------------------------------------------------------------------===//

void KernelLowering::arriveAfterProducts(Value barrier) {
  inIssuingBlock([&] {
    Value bothBlocks = isPaired() ? Value(Int(builder, 0b11, /*bits=*/16)) : Value();
    NVVM::Tcgen05CommitOp::create(builder, barrier, bothBlocks, blockGroup());
  });
}

void KernelLowering::arriveAfterMoves(Value barrier) {
  fenceBeforeSync();
  NVVM::SyncWarpOp::create(builder, constant(-1));
  emitIf(builder, (thread() % warpSize).equals(0), [&] {
    NVVM::MBarrierArriveOp::create(
        builder, Type(), isPaired() ? inPeer(builder, barrier, constant(0)) : barrier, Value());
  });
}

const KernelLowering::RingKind KernelLowering::factorRing{
    .acquire = [](KernelLowering &self, Ring &ring) { tmaRing.acquire(self, ring); },
    .commit = [](KernelLowering &self, Ring &ring) { tmaRing.commit(self, ring); },
    .wait =
        [](KernelLowering &self, Ring &ring) {
          self.awaitFull(ring);
          if (ring.isRelayed)
            emitIf(self.builder, self.rank().equals(1), [&] {
              Value full = self.fullBarrier(ring, self.read(ring.reading.stage));
              NVVM::MBarrierArriveOp::create(self.builder, Type(),
                                             inPeer(self.builder, full, self.constant(0)), Value());
            });
          self.fenceAfterSync();
        },
    .release =
        [](KernelLowering &self, Ring &ring) {
          self.arriveAfterProducts(self.emptyBarrier(ring, self.read(ring.releasing.stage)));
        },
};

const KernelLowering::RingKind KernelLowering::sumRing{
    .acquire =
        [](KernelLowering &self, Ring &ring) {
          self.inIssuingBlock([&] { self.awaitEmpty(ring); });
          self.fenceAfterSync();
        },
    .commit =
        [](KernelLowering &self, Ring &ring) {
          self.arriveAfterProducts(self.fullBarrier(ring, self.read(ring.filling.stage)));
        },
    .wait =
        [](KernelLowering &self, Ring &ring) {
          self.awaitFull(ring);
          self.fenceAfterSync();
        },
    .release =
        [](KernelLowering &self, Ring &ring) {
          self.arriveAfterMoves(self.emptyBarrier(ring, self.read(ring.releasing.stage)));
        },
};

const KernelLowering::RingKind KernelLowering::operandRing{
    .acquire =
        [](KernelLowering &self, Ring &ring) {
          self.awaitEmpty(ring);
          self.fenceAfterSync();
        },
    .commit =
        [](KernelLowering &self, Ring &ring) {
          self.arriveAfterMoves(self.fullBarrier(ring, self.read(ring.filling.stage)));
        },
    .wait =
        [](KernelLowering &self, Ring &ring) {
          self.inIssuingBlock([&] { self.awaitFull(ring); });
          self.fenceAfterSync();
        },
    .release = [](KernelLowering &self, Ring &ring) { factorRing.release(self, ring); },
};

} // namespace warpsmith::lower
