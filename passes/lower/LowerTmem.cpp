// Tensor memory: its allocation, tcgen05 products, and loads of their sums. An address there holds
// a lane in its upper half, and a column in its lower.

#include "passes/lower/KernelLowering.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::lower {

static Value asPointer(Builder &builder, Value address) {
  auto space = static_cast<unsigned>(NVVM::NVVMMemorySpace::Tensor);
  return LLVM::IntToPtrOp::create(builder, builder.getType<LLVM::LLVMPointerType>(space), address);
}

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

void KernelLowering::arriveAfterProducts(Value barrier) {
  inIssuingBlock([&] {
    Value bothBlocks = isPaired() ? Value(Int(builder, 0b11, /*bits=*/16)) : Value();
    NVVM::Tcgen05CommitOp::create(builder, barrier, bothBlocks, blockGroup());
  });
}

void KernelLowering::lower(TmemRingOp op) {
  Value slot = sharedAt(*op.getOffset(), 0);
  // A pair allocates together, so both blocks must have started.
  if (isPaired())
    meetCluster(builder);
  emitIf(builder, thread().isBelow(warpSize), [&] {
    NVVM::Tcgen05AllocOp::create(builder, slot, constant(op.getType().getAllocatedColumns()),
                                 blockGroup());
    NVVM::Tcgen05RelinquishAllocPermitOp::create(builder, blockGroup());
  });
  fenceBeforeSync();
  sync(SyncScope::Group);
  fenceAfterSync();
  set(op, read(slot));
  addRing(op, {.stages = op.getType().getStages(),
               .barriers = op.getBarriers(),
               .releases = warpsPerWarpgroup * int(kernel.getCluster()),
               .multicast = isPaired()});
}

void KernelLowering::freeTensorMemory(TmemRingOp op) {
  fenceBeforeSync();
  isPaired() ? meetCluster(builder) : sync(SyncScope::Group);
  fenceAfterSync();
  emitIf(builder, thread().isBelow(warpSize), [&] {
    NVVM::Tcgen05DeallocOp::create(builder, asPointer(builder, get(op)),
                                   constant(op.getType().getAllocatedColumns()), blockGroup());
  });
}

static NVVM::Tcgen05MMAKind kindOf(Type element) {
  using enum NVVM::Tcgen05MMAKind;
  return element.isFloat(8) ? F8F6F4 : element.isF32() ? TF32 : F16;
}

/// The types, layouts and shape of a product, which the instruction takes as one word.
static int32_t instructionDescriptor(SmemType left, SmemType right, int blocks) {
  auto formatOf = [](SmemType tile) {
    Type element = tile.getElementType();
    return element.isF32() ? 2 : isa<BFloat16Type, Float8E5M2Type>(element) ? 1 : 0;
  };
  constexpr int sumsInF32 = 1;
  return sumsInF32 << 4 | formatOf(left) << 7 | formatOf(right) << 10 | left.getTransposed() << 15 |
         right.getTransposed() << 16 | blocks * right.getRows() / 8 << 17 |
         blocks * left.getRows() / 16 << 24;
}

void KernelLowering::lower(TmemMmaOp op) {
  SmemType left = op.getLeft().getType();
  Value sums = asPointer(builder, get(op.getSums())), accumulates = get(op.getAccumulates());
  Value shape = constant(instructionDescriptor(left, op.getRight().getType(), kernel.getCluster()));
  inIssuingBlock([&] {
    for (int k = 0; k < left.getColumns(); k += 32 / left.getElementBytes()) {
      Value a = descriptor(op.getLeft(), {0, k}), b = descriptor(op.getRight(), {0, k});
      NVVM::Tcgen05MMAOp::create(builder, kindOf(left.getElementType()), blockGroup(),
                                 NVVM::Tcgen05MMACollectorOp::DISCARD, /*aShift=*/false, sums, a, b,
                                 shape, accumulates, Value(), Value());
      accumulates = Int(builder, 1, /*bits=*/1);
    }
  });
}

/// One instruction reads 16 lanes, and a power of two times 8 columns.
void KernelLowering::lower(TmemLoadOp op) {
  constexpr int laneUnit = 1 << 16, lanesPerLoad = 16, widestLoad = 64;
  Point shape = op.getType().getShape();
  // The shuffle tells ptxas that the address is the same in all lanes.
  Int warp(builder, shuffle(NVVM::ShflKind::idx, thread() / warpSize, constant(0)));
  Int first = getInt(op.getSource()) + warp * (warpSize * laneUnit) + op.getColumn();
  Values words;
  for (int lane = 0; lane < shape.row / warpsPerWarpgroup; lane += lanesPerLoad) {
    for (int column = 0; column < shape.column;) {
      int width = std::min<int>(llvm::bit_floor<unsigned>(shape.column - column), widestLoad);
      Type type = VectorType::get(lanesPerLoad * width / warpSize, builder.getI32Type());
      Value address = asPointer(builder, first + (lane * laneUnit + column));
      words.append(
          splitVector(builder, NVVM::Tcgen05LdOp::create(builder, type, /*pack=*/false,
                                                         NVVM::Tcgen05LdStShape::SHAPE_16X256B,
                                                         address, Value())));
      column += width;
    }
  }
  NVVM::Tcgen05WaitOp::create(builder, NVVM::Tcgen05WaitKind::LOAD);
  setRegisters(op, words);
}

} // namespace warpsmith::lower
