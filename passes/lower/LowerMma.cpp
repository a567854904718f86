// Products: a `tile.mma` becomes every mma.sync or wgmma that its accumulator and depth need.

#include "passes/lower/InlinePtx.h"
#include "passes/lower/KernelLowering.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::lower {

/// The words of an operand that hold `points`, which the verifier has seen to be there.
static Values wordsAt(Value operand, ValueRange words, Point origin, ArrayRef<Point> points) {
  Layout layout = cast<FragType>(operand.getType()).getLayout();
  int perWord = layout.registerCount() / words.size();
  return llvm::map_to_vector(
      points, [&](Point point) { return words[*layout.findRegister(origin + point) / perWord]; });
}

static Values leftWords(MmaOp op, ValueRange words, Point origin) {
  int half = op.getInstructionDepth() / 2;
  return wordsAt(op.getLeft(), words, origin, {{0, 0}, {8, 0}, {0, half}, {8, half}});
}

static Values rightWords(MmaOp op, ValueRange words, Point origin) {
  return wordsAt(op.getRight(), words, origin, {{0, 0}, {0, op.getInstructionDepth() / 2}});
}

void KernelLowering::lowerWarpProduct(MmaOp op) {
  constexpr int perAtom = 4;
  Type element = op.getOperandElementType(), f32 = builder.getF32Type();
  auto operandWords = [&](Value operand) {
    Values words = getAs(operand, builder.getI32Type());
    if (element.isF16())
      for (Value &word : words)
        word = LLVM::BitcastOp::create(builder, VectorType::get(2, element), word);
    return words;
  };
  Values left = operandWords(op.getLeft()), right = operandWords(op.getRight());
  Layout layout = op.getAccumulatorType().getLayout();
  Values sums = op.getAccumulator()
                    ? getElements(op.getAccumulator())
                    : Values(layout.registerCount(), LLVM::ZeroOp::create(builder, f32));

  NVVM::MMATypes type = element.isF16()    ? NVVM::MMATypes::f16
                        : element.isBF16() ? NVVM::MMATypes::bf16
                                           : NVVM::MMATypes::tf32;
  Type atomType = LLVM::LLVMStructType::getLiteral(builder.getContext(), {f32, f32, f32, f32});
  for (int k = 0; k < op.getDepth(); k += op.getInstructionDepth()) {
    for (int first = 0; first < layout.registerCount(); first += perAtom) {
      Point atom = layout.ofRegister(first);
      Value result = NVVM::MmaOp::create(
          builder, atomType, leftWords(op, left, {atom.row, k}),
          rightWords(op, right, {atom.column, k}), ValueRange(sums).slice(first, perAtom),
          ArrayRef<int64_t>{16, 8, op.getInstructionDepth()}, std::nullopt, std::nullopt,
          std::array{type, type}, std::array{NVVM::MMALayout::row, NVVM::MMALayout::col});
      llvm::copy(splitStruct(builder, result), sums.begin() + first);
    }
  }
  setRegisters(op.getResult(), sums);
}

/// The matrix descriptor of the part of `tile` that starts at `origin`.
Value KernelLowering::descriptor(Value tile, Point origin) {
  auto type = cast<SmemType>(tile.getType());
  int inner = origin[type.getContiguousAxis()], outer = origin[otherAxis(type.getContiguousAxis())];
  int offset = inner / type.getPanelWidth() * type.getPanelStride() + outer * type.getSwizzle() +
               inner % type.getPanelWidth() * type.getElementBytes();
  // Fields count 16 bytes. Only a transposed operand spans panels within one instruction.
  int64_t betweenPanels = type.getTransposed() ? type.getPanelStride() / 16 : 1;
  uint64_t betweenEightRows = type.getAlignment() / 16;
  uint64_t mode = type.getSwizzle() == 128 ? 1 : type.getSwizzle() == 64 ? 2 : 3;

  // Offsets touch only the low word, which keeps the arithmetic in 32 bits.
  Int address(builder, LLVM::PtrToIntOp::create(builder, builder.getI32Type(), get(tile)));
  Int low = (address & 0x3FFFF) / 16 + (betweenPanels << 16) + offset / 16;
  return low.toI64() ^ int64_t(betweenEightRows << 32 | mode << 62);
}

void KernelLowering::lowerWarpgroupProduct(MmaOp op) {
  Point shape = op.getAccumulatorType().getShape();
  auto leftTile = dyn_cast<SmemType>(op.getLeft().getType());
  Values left = leftTile ? Values() : ptx::pin(builder, getAs(op.getLeft(), builder.getI32Type()));
  Values sums = op.getAccumulator() ? getElements(op.getAccumulator()) : Values();
  if (op.getAccumulator() && isa<FragType>(op.getAccumulator().getType()))
    sums = ptx::pin(builder, sums);

  // Hoisted out of a loop, every descriptor of a tile that stays would take two registers.
  Value leftAddress = leftTile ? get(op.getLeft()) : Value();
  auto loop = op->getParentOfType<scf::ForOp>();
  if (leftTile && loop && loop.isDefinedOutsideOfLoop(op.getLeft())) {
    Value bits = LLVM::PtrToIntOp::create(builder, builder.getI32Type(), leftAddress);
    set(op.getLeft(),
        LLVM::IntToPtrOp::create(builder, leftAddress.getType(), ptx::pin(builder, bits).front()));
  }

  std::string instruction = op.getInstruction();
  int perBlock = shape.column / 2;
  SmallVector<Values, 4> blocks(shape.row / 64);
  if (!sums.empty())
    for (auto [index, block] : llvm::enumerate(blocks))
      block = ValueRange(sums).slice(index * perBlock, perBlock);

  NVVM::WgmmaFenceAlignedOp::create(builder);
  for (int k = 0; k < op.getDepth(); k += op.getInstructionDepth()) {
    for (auto [index, block] : llvm::enumerate(blocks)) {
      Point origin{int(index) * 64, k};
      block = ptx::emit(
          builder, {.instruction = instruction,
                    .left = leftTile ? Values{descriptor(op.getLeft(), origin)}
                                     : leftWords(op, left, origin),
                    .right = descriptor(op.getRight(), {0, k}),
                    .accumulatorCount = perBlock,
                    .accumulators = block,
                    .canTranspose = !op.getOperandElementType().isF32(),
                    .leftTransposed = leftTile && leftTile.getTransposed(),
                    .rightTransposed = cast<SmemType>(op.getRight().getType()).getTransposed()});
    }
  }
  NVVM::WgmmaGroupSyncAlignedOp::create(builder);
  if (leftTile)
    set(op.getLeft(), leftAddress);

  sums.clear();
  for (const Values &block : blocks)
    sums.append(block);
  setRegisters(op.getResult(), sums);
}

void KernelLowering::lower(MmaOp op) {
  if (op.isWarpgroup())
    lowerWarpgroupProduct(op);
  else
    lowerWarpProduct(op);
}

void KernelLowering::lower(AwaitOp op) {
  NVVM::WgmmaWaitGroupSyncOp::create(builder, uint64_t(op.getLeaving()));
  unflatten(op.getResults(), ptx::pin(builder, flatten(op.getPending())));
}

void KernelLowering::lower(PinOp op) {
  unflatten(op.getResult(), ptx::pin(builder, flatten(op.getInput())));
}

} // namespace warpsmith::lower
