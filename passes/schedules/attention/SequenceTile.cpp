#include "passes/schedules/attention/SequenceTile.h"

#include "dialects/graph/Sequences.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {

Dim fetchAtMost(KernelBuilder &kernel, unsigned operand, const Dim &offset, const Dim &most) {
  Indices &indices = kernel.indices;
  Memory memory = Memory::operand(kernel.problem.op, operand);
  Value place = indices.i64(offset);
  Value value = FetchOp::create(kernel, memory.elementType, kernel.buffer(memory), place);
  if (!value.getType().isInteger(64))
    value = arith::ExtSIOp::create(kernel, kernel.getI64Type(), value);
  value = arith::MaxSIOp::create(kernel, value, indices.i64(0));
  value = arith::MinSIOp::create(kernel, value, indices.i64(most));
  return indices.bind(arith::TruncIOp::create(kernel, kernel.getI32Type(), value), most + 1);
}

SequenceTile::SequenceTile(KernelBuilder &kernel, const AttentionPlan &plan, const Dim &tile) {
  Indices &indices = kernel.indices;
  graph::AttentionOp op = plan.problem.op;
  graph::SequencesAttr tables = op.getSequencesAttr();
  Dim count = graph::countSequences(op), queries = op.getQueries();
  int size = plan.tile.row, heads = plan.packedHeads;

  // The stretches come last to first, since under a causal mask the last have the most work.
  Dim isLater = indices.let(min(max(tile - count + 1, 0), 1), 2);
  Dim stretch = indices.let(isLater * (plan.tilesPerHead() - 1 - tile) * size, plan.rows());
  Dim owner = fetchAtMost(kernel, tables.getOwners(), floorDiv(stretch, heads), count - 1);
  Dim listed = tile;
  if (graph::PagesAttr pages = op.getPages(); pages && pages.getOrder())
    listed = fetchAtMost(kernel, *pages.getOrder(), min(tile, count - 1), count - 1);
  number = indices.let(listed + isLater * (owner - listed), count);

  Dim first = fetchAtMost(kernel, tables.getStarts(), number, queries);
  Dim end = fetchAtMost(kernel, tables.getStarts(), number + 1, queries);
  Dim earlier = isLater * (floorDiv(max(stretch - first * heads, 0), size) + 1);
  rows = {indices.let(first * heads + earlier * size, plan.rows() + size + 1), end * heads};

  if (graph::PagesAttr pages = op.getPages()) {
    endKey = fetchAtMost(kernel, pages.getLengths(), number, op.getKeys());
    shift = endKey - end;
  } else {
    firstKey = first;
    endKey = end;
  }
}

} // namespace warpsmith::schedules
