#include "passes/schedules/attention/QueryTile.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {

QueryTile::QueryTile(KernelBuilder &kernel, const AttentionPlan &plan, const Dim &item)
    : kernel(kernel), plan(plan) {
  kernel.requireFitsI32(plan.rows() + plan.tile.row);
  kernel.requireFitsI32(plan.problem.op.getKeys() + plan.tile.column);
  locate(item);
  findKeys();
}

QueryTile QueryTile::shareOf(const Dim &group) const {
  QueryTile share = *this;
  share.place.m = place.m + group * plan.groupRows();
  return share;
}

//===----------------------------------------------------------------------===//
// Queries
//===----------------------------------------------------------------------===//

/// Items have 32 bits, so a larger divisor would change nothing but make the division slow.
static Dim quotient(const Dim &item, const Dim &divisor) {
  return floorDiv(item, min(divisor, INT32_MAX));
}

/// `index`, counted from the other end of `count` if `turn` is odd.
static Dim zigzag(Indices &indices, const Dim &index, const Dim &count, const Dim &turn) {
  Dim isOdd = indices.let(mod(indices.let(turn, INT32_MAX), 2), 2);
  return indices.let(index + isOdd * (count - 1 - 2 * index), count);
}

/// The head and the tile within it, for tiles of unequal length. Heads are taken in sections whose
/// keys stay in L2. Lengths rise and fall from one section to the next, ending with the shortest,
/// and persistent blocks are dealt them back and forth; so all get about the same total.
std::pair<Dim, Dim> QueryTile::longestFirst(Dim item) {
  Indices &indices = kernel.indices;
  const AttentionProblem &problem = plan.problem;
  Dim heads = plan.heads(), tiles = plan.tilesPerHead(), count = plan.tileCount();
  if (plan.isPersistent) {
    Dim grid = plan.residentBlocks(), round = indices.let(quotient(item, grid), count);
    Dim seat = zigzag(indices, indices.let(item - round * grid, grid), grid,
                      round + ceilDiv(count, grid) + 1);
    item = round * grid + seat;
  }

  int64_t keyBytes = (plan.depth() + plan.valueSize()) * problem.elementBytes();
  Dim cached = floorDiv(problem.card.l2Bytes / 3 / keyBytes, max(problem.op.getKeys(), 1)) *
               (problem.sharingHeads / plan.packedHeads);
  Dim fewest = max(cached, ceilDiv(2 * plan.residentBlocks(), max(tiles, 1)));
  Dim size = max(ceilDiv(heads, max(floorDiv(heads, max(fewest, 1)), 1)), 1);

  item = indices.let(item, count);
  Dim section = indices.let(quotient(item, size * tiles), heads);
  Dim inSection = indices.let(item - section * size * tiles, count);
  Dim width = indices.let(min(heads - section * size, size), heads + 1);
  Dim step = indices.let(quotient(inSection, width), tiles);
  return {indices.let(section * size + inSection - step * width, heads),
          zigzag(indices, step, tiles, section + ceilDiv(heads, size))};
}

void QueryTile::locate(const Dim &item) {
  Indices &indices = kernel.indices;
  graph::AttentionOp op = plan.problem.op;
  Dim tiles = plan.tilesPerHead(), head, tile;
  if (op.getSequences()) {
    tile = indices.let(quotient(item, plan.heads()), tiles);
    head = indices.let(item - tile * plan.heads(), plan.heads());
    sequence.emplace(kernel, plan, tile);
  } else if (plan.problem.diagonals && tiles != 1) {
    std::tie(head, tile) = longestFirst(item);
  } else {
    head = indices.let(quotient(item, tiles), plan.heads());
    tile = indices.let(item - head * tiles, tiles);
  }

  Dims extents(op.getBatch());
  if (plan.packedHeads > 1)
    extents.back() = floorDiv(extents.back(), plan.packedHeads);
  place = {.batch = Indices::delinearize(head, extents),
           .m = sequence ? sequence->rows
                         : Span::ofTile(tile * plan.tile.row, plan.rows(), plan.tile.row),
           .n = Span::ofTile(0, op.getValueSize(), plan.valueSize()),
           .packed = plan.packedHeads};
  for (auto [coordinate, extent] : llvm::zip_equal(place.batch, extents))
    coordinate = indices.let(coordinate, extent);
  if (plan.packedHeads > 1)
    place.batch.back() *= plan.packedHeads;
}

//===----------------------------------------------------------------------===//
// Keys
//===----------------------------------------------------------------------===//

/// If only the last block needs a mask, it goes first, where the wgmma kernel has code of its own.
Dim QueryTile::firstKeyOf(const Dim &block) const {
  graph::AttentionOp op = plan.problem.op;
  bool goesBackwards =
      plan.overlapsSoftmax() && op.getGuards().empty() && !countsBack() && !op.getScore();
  return firstKey + (goesBackwards ? blocks - 1 - block : block) * plan.tile.column;
}

Dim QueryTile::letKey(const Dim &key) {
  Dim keys = plan.problem.op.getKeys();
  return key.hasCoordinates() ? kernel.indices.let(key, keys + 1) : key;
}

/// An entry of one of the op's tables, clamped to `[0, keys]`.
Dim QueryTile::fetchKey(graph::PlaceAttr table, const Dim &query, int field) {
  Dims coordinates = place.batch;
  coordinates.push_back(query);
  return fetchAtMost(kernel, table.getOperand(),
                     table.getOffset().substituteCoordinates(coordinates) + field,
                     plan.problem.op.getKeys());
}

/// 1 if the keys that a finite mask makes far may be left out, and otherwise 0.
Dim QueryTile::isModerate() {
  Indices &indices = kernel.indices;
  graph::AttentionOp op = plan.problem.op;
  graph::PlaceAttr table = op.getModerateAttr();
  // A producer has few registers, so it fetches the flags a word at a time.
  constexpr int64_t perWord = 8, allOnes = 0x0101010101010101;
  Memory words = Memory::operand(op, table.getOperand());
  words.elementType = kernel.getI64Type();
  words.elementCount = floorDiv(words.elementCount, perWord);
  auto fetchAll = [&]() -> Value {
    Dim first = floorDiv(table.getOffset().substituteCoordinates(place.batch), perWord);
    Value all = indices.i64(allOnes);
    for (int word = 0; word < op.moderateFlags / perWord; ++word) {
      Values at{kernel.buffer(words), indices.i64(first + word)};
      all = arith::AndIOp::create(kernel, all,
                                  FetchOp::create(kernel, words.elementType, at[0], at[1]));
    }
    Value isSet =
        arith::CmpIOp::create(kernel, arith::CmpIPredicate::eq, all, indices.i64(allOnes));
    return arith::ExtUIOp::create(kernel, kernel.getI32Type(), isSet);
  };
  Value hasFlags = indices.isNonNegative(op.countFlags() - 1);
  return indices.bind(kernel.choose(hasFlags, fetchAll, [&] { return indices.i32(0); }), 2);
}

void QueryTile::findKeys() {
  using enum graph::AttentionOp::SpanField;
  const AttentionProblem &problem = plan.problem;
  graph::AttentionOp op = problem.op;
  Dim keys = op.getKeys(), first = 0, end = op.getValid() ? fetchKey(op.getValidAttr(), 0) : keys;
  Dim firstQuery = queryOf(0), lastQuery = min(queryOf(plan.tile.row - 1), op.getQueries() - 1);
  if (sequence) {
    first = sequence->firstKey;
    end = sequence->endKey;
    lastQuery = min(queryOf(plan.tile.row - 1), end - 1);
  }

  plainFirst = 0;
  plainEnd = keys;
  if (graph::PlaceAttr spans = op.getSpansAttr()) {
    Dim spanEnd = 0, nearFirst = keys, nearEnd = 0;
    first = keys;
    // One query from each group that the tile reaches into.
    int reach = llvm::divideCeil(plan.tile.row, plan.packedHeads);
    bool isAligned = plan.tile.row % plan.packedHeads == 0 &&
                     (reach % op.spanQueries == 0 || op.spanQueries % reach == 0);
    for (int ahead = 0; ahead < reach + (isAligned ? 0 : op.spanQueries); ahead += op.spanQueries) {
      Dim query = kernel.indices.let(min(firstQuery + ahead, lastQuery), op.getQueries());
      first = letKey(min(first, fetchKey(spans, query, AliveFirst)));
      plainFirst = letKey(max(plainFirst, fetchKey(spans, query, PlainFirst)));
      plainEnd = letKey(min(plainEnd, fetchKey(spans, query, PlainEnd)));
      spanEnd = letKey(max(spanEnd, fetchKey(spans, query, AliveEnd)));
      if (op.getModerate()) {
        nearFirst = letKey(min(nearFirst, fetchKey(spans, query, NearFirst)));
        nearEnd = letKey(max(nearEnd, fetchKey(spans, query, NearEnd)));
      }
    }
    if (op.getModerate()) {
      Dim skipsFar = isModerate();
      first = letKey(max(first, skipsFar * nearFirst));
      spanEnd = letKey(min(spanEnd, max(nearEnd, (1 - skipsFar) * keys)));
    }
    end = min(end, spanEnd);
  }

  endKey = letKey(max(problem.endKey(lastQuery, end), 0));
  first = letKey(min(problem.firstKey(firstQuery, first), endKey));
  int size = plan.tile.column;
  if (sequence && !op.getPages()) {
    // The rows before its first are another sequence's, so the blocks are not aligned.
    firstKey = first;
    blocks = kernel.indices.let(ceilDiv(endKey - first, size), ceilDiv(keys, size) + 1);
    return;
  }
  Dim firstBlock = letKey(floorDiv(first, size));
  blocks = countsBack() ? ceilDiv(endKey - first, size) : ceilDiv(endKey, size) - firstBlock;
  if (plan.producerWarps)
    blocks = max(blocks, 1);
  if (blocks.hasCoordinates())
    blocks = kernel.indices.let(blocks, ceilDiv(keys, size) + 2);
  firstKey = countsBack() ? endKey - blocks * size : firstBlock * size;
}

void QueryTile::keepPart(const Dim &part, const Dim &parts) {
  Indices &indices = kernel.indices;
  Dim most = ceilDiv(plan.problem.op.getKeys(), plan.tile.column) + 1;
  Dim begin = indices.let(floorDiv(blocks * part, parts), most);
  blocks = indices.let(floorDiv(blocks * (part + 1), parts) - begin, most);
  firstKey = firstKeyOf(begin);
  endKey = letKey(min(endKey, firstKeyOf(blocks)));
}

} // namespace warpsmith::schedules
