// tcgen05 products, and loads and stores of tensor memory. An address there holds a lane in its
// upper half, and a word of that lane in its lower.

#include "passes/lower/InlinePtx.h"
#include "passes/lower/KernelLowering.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::lower {

//===----------------------------------------------------------------------===//
// Products
//===----------------------------------------------------------------------===//

static NVVM::Tcgen05MMAKind plainKindOf(Type element) {
  using enum NVVM::Tcgen05MMAKind;
  return element.isFloat(8) ? F8F6F4 : element.isF32() ? TF32 : F16;
}

/// An instruction has `blocks` scales for each row.
static NVVM::MMABlockScaleKind scaledKindOf(int blocks) {
  using enum NVVM::MMABlockScaleKind;
  return blocks == 1 ? MXF8F6F4 : blocks == 2 ? MXF4 : MXF4NVF4;
}

/// The types, layouts and shape of a product, which the instruction takes as one word. Its scales
/// start at byte `firstScale` of their words.
static int32_t instructionDescriptor(TmemMmaOp op, int blocks, int firstScale) {
  // FP4 codes travel as integers.
  auto formatOf = [](Type element) {
    return element.isF32() ? 2 : isa<BFloat16Type, Float8E5M2Type, IntegerType>(element) ? 1 : 0;
  };
  auto left = dyn_cast<SmemType>(op.getLeft().getType());
  SmemType right = op.getRight().getType();
  Point sums = op.getSums().getType().getShape();
  int32_t common = formatOf(op.getLeftElementType()) << 7 | formatOf(right.getElementType()) << 10 |
                   (left && left.getTransposed()) << 15 | right.getTransposed() << 16 |
                   sums.column / 8 << 17 | blocks * sums.row / 16 << 24;
  if (constexpr int sumsInF32 = 1; !op.getLeftScales())
    return common | sumsInF32 << 4;
  bool areExponents = isa<Float8E8M0FNUType>(op.getLeftScales().getType().getElementType());
  return common | firstScale << 4 | areExponents << 23 | firstScale << 29;
}

void KernelLowering::lower(TmemMmaOp op) {
  auto at = [&](Value tile, int column) {
    if (auto type = dyn_cast<TmemType>(tile.getType()))
      return advance(builder, get(tile), constant(type.getOffset(column)));
    return descriptor(tile, {0, column});
  };
  int steps = op.getSteps(), depth = op.getRight().getType().getColumns() / steps;
  int blocks = op.getLeftScales() ? op.getLeftScales().getType().getColumns() / steps : 0;
  constexpr auto collector = NVVM::Tcgen05MMACollectorOp::DISCARD;
  Value sums = get(op.getSums()), accumulates = get(op.getAccumulates());
  // Hoisted, each descriptor of a fixed tile would take two registers.
  Value left = get(op.getLeft());
  if (auto loop = op->getParentOfType<scf::ForOp>();
      loop && loop.isDefinedOutsideOfLoop(op.getLeft()))
    set(op.getLeft(), ptx::pinAddress(builder, left));
  inIssuingBlock([&] {
    for (int step = 0; step < steps; ++step) {
      Value a = at(op.getLeft(), step * depth), b = at(op.getRight(), step * depth);
      Value shape = constant(
          instructionDescriptor(op, kernel.getCluster(), step * blocks % TmemType::scalesPerWord));
      if (blocks) {
        Value ofA = at(op.getLeftScales(), step * blocks);
        Value ofB = at(op.getRightScales(), step * blocks);
        NVVM::Tcgen05MMABlockScaleOp::create(builder, scaledKindOf(blocks), blockGroup(),
                                             blocks == 4 ? NVVM::Tcgen05MMABlockScale::BLOCK16
                                                         : NVVM::Tcgen05MMABlockScale::BLOCK32,
                                             collector, sums, a, b, shape, accumulates, ofA, ofB);
      } else {
        NVVM::Tcgen05MMAOp::create(builder, plainKindOf(op.getLeftElementType()), blockGroup(),
                                   collector, /*aShift=*/false, sums, a, b, shape, accumulates,
                                   Value(), Value());
      }
      accumulates = Int(builder, 1, /*bits=*/1);
    }
  });
  set(op.getLeft(), left);
}

//===----------------------------------------------------------------------===//
// Loads and stores
//===----------------------------------------------------------------------===//

/// Sums and operands move 16 lanes at a time, in which four threads share eight columns of a row.
static NVVM::Tcgen05LdStShape moveShapeOf(TmemType tile) {
  using enum NVVM::Tcgen05LdStShape;
  return tile.holdsScales() ? SHAPE_32X32B : tile.holdsSums() ? SHAPE_16X256B : SHAPE_16X128B;
}

void KernelLowering::forEachMove(Value tile, int first, int columns,
                                 function_ref<void(Value, int)> move) {
  constexpr int laneUnit = 1 << 16, widestMove = 64;
  auto type = cast<TmemType>(tile.getType());
  int lanesPerMove = type.holdsScales() ? warpSize : warpSize / 2;
  int lanes = type.holdsScales() ? warpSize : type.getRows() / warpsPerWarpgroup;
  // The shuffle tells ptxas that the address is the same in all lanes.
  Int warp(builder, shuffle(NVVM::ShflKind::idx, thread() / warpSize, constant(0)));
  Value quarter = advance(builder, get(tile), warp * (warpSize * laneUnit));
  for (int lane = 0; lane < lanes; lane += lanesPerMove) {
    for (int word = type.getOffset(first), end = type.getOffset(first + columns); word < end;) {
      int width = std::min<int>(llvm::bit_floor<unsigned>(end - word), widestMove);
      move(advance(builder, quarter, constant(lane * laneUnit + word)),
           lanesPerMove * width / warpSize);
      word += width;
    }
  }
}

void KernelLowering::lower(TmemLoadOp op) {
  Values words;
  forEachMove(op.getSource(), op.getColumn(), op.getType().getShape().column,
              [&](Value address, int count) {
                Value loaded = NVVM::Tcgen05LdOp::create(
                    builder, VectorType::get(count, builder.getI32Type()), /*pack=*/false,
                    moveShapeOf(op.getSource().getType()), address, Value());
                words.append(splitVector(builder, loaded));
              });
  NVVM::Tcgen05WaitOp::create(builder, NVVM::Tcgen05WaitKind::LOAD);
  setRegisters(op, words);
}

/// A thread holds its scales row by row, and its lane of tensor memory takes them column by column.
static Values inOrderOfLane(Builder &builder, TmemType tile, ValueRange words) {
  int perRow = tile.getColumns() / TmemType::scalesPerWord;
  bool hasSigns = isa<Float8E4M3FNType>(tile.getElementType());
  Values ordered(tile.getWords(), Int(builder, 0));
  for (auto [index, word] : llvm::enumerate(words))
    ordered[tile.getOffset(index % perRow * TmemType::scalesPerWord) + index / perRow] =
        hasSigns ? Value(Int(builder, word) & 0x7F7F7F7F) : word;
  return ordered;
}

void KernelLowering::lower(TmemStoreOp op) {
  TmemType tile = op.getDestination().getType();
  Values words = getAs(op.getValue(), builder.getI32Type());
  if (tile.holdsScales())
    words = inOrderOfLane(builder, tile, words);
  ArrayRef<Value> rest = words;
  forEachMove(op.getDestination(), op.getColumn(), op.getValue().getType().getShape().column,
              [&](Value address, int count) {
                NVVM::Tcgen05StOp::create(builder, /*unpack=*/false, moveShapeOf(tile), address,
                                          joinVector(builder, rest.take_front(count)), Value());
                rest = rest.drop_front(count);
              });
  NVVM::Tcgen05WaitOp::create(builder, NVVM::Tcgen05WaitKind::STORE);
}

} // namespace warpsmith::lower
