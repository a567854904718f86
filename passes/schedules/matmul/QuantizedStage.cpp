#include "passes/schedules/matmul/QuantizedStage.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {

QuantizedStage::QuantizedStage(KernelBuilder &kernel, const MatmulPlan &plan, ValueRange tiles,
                               Dim k)
    : kernel(kernel), plan(plan), quantization(*plan.problem.quantization), tiles(tiles),
      k(std::move(k)) {}

Layout QuantizedStage::operandLayout(bool isLeft, int columns, int perRegister) const {
  return (isLeft ? leftOperandLayout : rightOperandLayout)(plan.accumulatorLayout(), columns,
                                                           perRegister);
}

Value QuantizedStage::loadBlocks(ArrayRef<Matrix> matrices, int first, const Layout &layout) {
  for (auto [side, tile] : llvm::zip_equal(plan.sides(), tiles)) {
    if (side.factors.data() != matrices.data())
      continue;
    const Matrix &matrix = matrices.front();
    Value mine = tile;
    if (matrix.columnsFor(plan.depth) * matrix.span > plan.depth)
      mine = AdvanceOp::create(kernel, tile,
                               kernel.indices.i32(floorDiv(k, matrix.span) - matrix.columnAt(k)));
    return kernel.load(mine, {0, first / matrix.span}, layout);
  }
  return {};
}

QuantizedStage::Chunk QuantizedStage::loadChunk(bool isLeft, int first, int depth) {
  Side side = plan.side(isLeft);
  int span = side.factors.front().span;
  Layout layout = operandLayout(isLeft, depth / span, bytesPerRegister);
  Chunk chunk{first, kernel.load(tiles[!isLeft], {0, first / span}, layout)};
  if (!quantization.block)
    return chunk;

  // Unless the codes were interleaved, the 32 that four lanes hold may span two blocks.
  bool twoBlocks = graph::isCode(quantization.leftType) && quantization.block < 16 * span;
  Layout blocks = scalesLayout(layout, std::max(depth / quantization.block, 1), twoBlocks);
  chunk.scales =
      loadBlocks(side.isOfA ? quantization.leftScales : quantization.rightScales, first, blocks);
  chunk.zeros = loadBlocks(quantization.rightZeros, first, blocks);
  return chunk;
}

Value QuantizedStage::widen(bool isLeft, int first, int depth) {
  Side side = plan.side(isLeft);
  Type code = side.isOfA ? quantization.leftType : quantization.rightType;
  Layout layout = operandLayout(isLeft, depth, plan.problem.perRegister());
  if (!graph::isCode(code))
    return kernel.load(tiles[!isLeft], {0, first}, layout);

  // No load can move above a wgmma, so those of a whole stage come first.
  int deep = plan.mma.isAsynchronous
                 ? plan.depth
                 : std::clamp(instructionBytes * side.factors.front().span, depth, plan.depth);
  Chunk &chunk = isLeft ? leftChunk : rightChunk;
  if (chunk.first != first / deep * deep)
    chunk = loadChunk(isLeft, first / deep * deep, deep);
  return DequantizeOp::create(kernel, FragType::get(quantization.operandType, layout), chunk.codes,
                              chunk.zeros, chunk.scales, code, first - chunk.first,
                              quantization.block,
                              /*prepared=*/!graph::isCode(quantization.leftType));
}

MmaOperands QuantizedStage::load(int first) {
  int depth = plan.problem.instructionDepth();
  if (plan.problem.widensCodes())
    return {widen(/*isLeft=*/true, first, depth), widen(/*isLeft=*/false, first, depth)};

  Point origin{0, first / depth * instructionBytes};
  Layout left = operandLayout(/*isLeft=*/true, instructionBytes, bytesPerRegister);
  Layout right = operandLayout(/*isLeft=*/false, instructionBytes, bytesPerRegister);
  MmaOperands operands{kernel.load(tiles[0], origin, left), kernel.load(tiles[1], origin, right)};
  if (quantization.path == Quantization::Path::BlockScaled) {
    int blocks = depth / quantization.block;
    operands.leftScales = loadBlocks(quantization.leftScales, first,
                                     leftScalesLayout(plan.accumulatorLayout(), blocks));
    operands.rightScales = loadBlocks(quantization.rightScales, first, scalesLayout(right, blocks));
  }
  return operands;
}

/// FP8 wgmma keeps only about 13 bits of its sums. So it makes one piece of one stage at a time,
/// and ordinary additions do the rest. The other groups keep the tensor cores busy meanwhile.
Value QuantizedStage::multiplyAndPromote(Value sums) {
  Point whole = plan.groupTile(), piece{wgmma.smallestTile(plan.warps).row, promotedColumns(plan)};
  int depth = std::min(plan.depth, promotedDepth);
  for (int first = 0; first < plan.depth; first += depth) {
    Values pieces;
    for (int row = 0; row < whole.row; row += piece.row) {
      for (int column = 0; column < whole.column; column += piece.column) {
        Value left = kernel.subview(tiles[0], row, first, {piece.row, depth});
        Value right = kernel.subview(tiles[1], column, first, {piece.column, depth});
        Value issued = wgmma.issue(kernel, warpgroupAccumulatorLayout(piece), {left, right}, {});
        Value part = wgmma.await(kernel, issued, /*leaving=*/0);
        Value total = kernel.add(kernel.slice(sums, {row, column}, piece), part);
        pieces.push_back(PinOp::create(kernel, total));
      }
    }
    sums = JoinOp::create(kernel, sums.getType(), pieces);
  }
  return sums;
}

Value QuantizedStage::multiplyByWarpgroup(Value sums) {
  if (quantization.promotes)
    return multiplyAndPromote(sums);
  return wgmma.await(kernel, issueWidened(sums), /*leaving=*/0);
}

/// Each piece is widened while the one before it is multiplied.
Value QuantizedStage::issueWidened(Value sums) {
  int depth = std::min(plan.depth, pieceDepth);
  for (int first = 0; first < plan.depth; first += depth) {
    if (pipelinesCodes(plan) && first > 0)
      wgmma.await(kernel, {}, /*leaving=*/1);
    Value left = widen(/*isLeft=*/true, first, depth);
    Value right = kernel.subview(tiles[1], 0, first, {plan.tile.column, depth});
    sums = wgmma.issue(kernel, plan.accumulatorLayout(), {left, right}, sums);
  }
  return sums;
}

} // namespace warpsmith::schedules
