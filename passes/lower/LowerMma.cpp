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

/// Half of one instruction's depth: 16 bytes.
static int halfDepthOf(Value operand) {
  return 128 / cast<FragType>(operand.getType()).getElementType().getIntOrFloatBitWidth();
}

static Values leftWords(Value left, ValueRange words, Point origin) {
  int half = halfDepthOf(left);
  return wordsAt(left, words, origin, {{0, 0}, {8, 0}, {0, half}, {8, half}});
}

Type MmaAtom::resultType() const {
  Type sum = sums.front().getType();
  return LLVM::LLVMStructType::getLiteral(sum.getContext(), SmallVector<Type>(sumCount, sum));
}

/// Of the operands of 16 bits or more, and of integers.
static NVVM::MMATypes plainMmaType(Type element, bool isUnsigned) {
  using enum NVVM::MMATypes;
  if (element.isInteger())
    return isUnsigned ? u8 : s8;
  return element.isF16() ? f16 : element.isBF16() ? bf16 : tf32;
}

void KernelLowering::multiplyAtoms(Value left, Value right, Value before, Value result,
                                   function_ref<Value(const MmaAtom &)> multiply) {
  auto leftType = cast<FragType>(left.getType());
  auto operandWords = [&](Value operand) {
    Values words = getAs(operand, builder.getI32Type());
    if (Type element = leftType.getElementType(); element.isF16())
      for (Value &word : words)
        word = LLVM::BitcastOp::create(builder, VectorType::get(2, element), word);
    return words;
  };
  Values allLeft = operandWords(left), allRight = operandWords(right);
  auto type = cast<FragType>(result.getType());
  Layout layout = type.getLayout();
  Values sums =
      before ? getElements(before)
             : Values(layout.registerCount(), LLVM::ZeroOp::create(builder, type.getElementType()));

  int half = halfDepthOf(left);
  for (int k = 0; k < leftType.getShape().column; k += 2 * half) {
    for (int first = 0; first < layout.registerCount(); first += MmaAtom::sumCount) {
      Point origin = layout.ofRegister(first);
      Value after = multiply({origin, leftWords(left, allLeft, {origin.row, k}),
                              wordsAt(right, allRight, {origin.column, k}, {{0, 0}, {0, half}}),
                              ValueRange(sums).slice(first, MmaAtom::sumCount)});
      llvm::copy(splitStruct(builder, after), sums.begin() + first);
    }
  }
  setRegisters(result, sums);
}

void KernelLowering::lower(MmaOp op) {
  if (op.isWarpgroup())
    return lowerWarpgroupProduct(op);
  Type element = op.getOperandElementType();
  std::array types{plainMmaType(element, op.getLeftUnsigned()),
                   plainMmaType(element, op.getRightUnsigned())};
  auto overflow = element.isInteger() ? std::optional(NVVM::MMAIntOverflow::wrapped) : std::nullopt;
  auto multiply = [&](const MmaAtom &atom) -> Value {
    if (element.isFloat(8))
      return multiplyFp8(op, atom);
    return NVVM::MmaOp::create(builder, atom.resultType(), atom.left, atom.right, atom.sums,
                               ArrayRef<int64_t>{16, 8, op.getInstructionDepth()}, std::nullopt,
                               overflow, types,
                               std::array{NVVM::MMALayout::row, NVVM::MMALayout::col});
  };
  multiplyAtoms(op.getLeft(), op.getRight(), op.getAccumulator(), op, multiply);
}

Int KernelLowering::descriptorStart(Value pointer) {
  if (Value known = descriptorStarts.lookup(pointer))
    return {builder, known};
  Int address(builder, LLVM::PtrToIntOp::create(builder, builder.getI32Type(), pointer));
  return (address & 0x3FFFF) / 16;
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
  // tcgen05 wants a version number. Its code for the swizzle is twice wgmma's, one bit lower.
  uint64_t version = target.has(Feature::Tcgen05);
  if (version && !(type.getTransposed() && type.getPanelCount() > 1))
    betweenPanels = 0;

  // Offsets touch only the low word, which keeps the arithmetic in 32 bits.
  Int low = descriptorStart(get(tile)) + (betweenPanels << 16) + offset / 16;
  // LLVM cannot tell that a start which was counted from its ring's has no sign.
  Int wide = version
                 ? Int(builder, arith::ExtUIOp::create(builder, builder.getI64Type(), Value(low)))
                 : low.toI64();
  return wide ^ int64_t(betweenEightRows << 32 | version << 46 | mode << 62);
}

void KernelLowering::lowerWarpgroupProduct(MmaOp op) {
  Point shape = op.getAccumulatorType().getShape();
  auto leftTile = dyn_cast<SmemType>(op.getLeft().getType());
  Values left = leftTile ? Values() : ptx::pin(builder, getAs(op.getLeft(), builder.getI32Type()));
  Values sums = op.getAccumulator() ? getElements(op.getAccumulator()) : Values();
  if (op.getAccumulator() && isa<FragType>(op.getAccumulator().getType()))
    sums = ptx::pin(builder, sums);

  // Keep descriptors inside the loop. Hoisted, each one of a fixed tile would take two registers.
  Value leftAddress = leftTile ? get(op.getLeft()) : Value();
  auto loop = op->getParentOfType<scf::ForOp>();
  if (leftTile && loop && loop.isDefinedOutsideOfLoop(op.getLeft()))
    set(op.getLeft(), ptx::pinAddress(builder, leftAddress));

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
                                     : leftWords(op.getLeft(), left, origin),
                    .right = descriptor(op.getRight(), {0, k}),
                    .accumulatorType = op.getAccumulatorType().getElementType(),
                    .accumulatorCount = perBlock,
                    .accumulators = block,
                    .canTranspose = op.getOperandElementType().isFloat(16),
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

void KernelLowering::lower(AwaitOp op) {
  NVVM::WgmmaWaitGroupSyncOp::create(builder, uint64_t(op.getLeaving()));
  unflatten(op.getResults(), ptx::pin(builder, flatten(op.getPending())));
}

void KernelLowering::lower(ScheduleBarrierOp) {
  NVVM::PMEventOp::create(builder, nullptr, builder.getI32IntegerAttr(0));
}

void KernelLowering::lower(PinOp op) {
  unflatten(op.getResult(), ptx::pin(builder, flatten(op.getInput())));
}

} // namespace warpsmith::lower
