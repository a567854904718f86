#include "passes/schedules/attention/SplitKeys.h"

#include "passes/schedules/parts/Epilogue.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {

static constexpr int floatsPerAccess = 4;

SplitKeys::SplitKeys(KernelBuilder &kernel, const AttentionPlan &plan, const QueryTile &tile,
                     Dim item)
    : kernel(kernel), plan(plan), tile(tile), softmax(kernel, plan, tile), item(std::move(item)),
      liveRows(min(tile.place.m.extent - tile.place.m.first, plan.tile.row)),
      maxColumn(plan.valueSize()), sumColumn(maxColumn + 1), pitch(maxColumn + floatsPerAccess),
      scratch{MemoryKind::Scratch, 0, kernel.getF32Type(),
              min(plan.tileCount() * plan.splits(), plan.residentBlocks()) * plan.tile.row *
                  pitch} {}

void SplitKeys::store(const Partial &total, const Dim &firstRow, const Dim &firstColumn) {
  TilePlace place = tile.place;
  place.m = Span{place.m.first + firstRow, place.m.extent};
  place.n = place.n + firstColumn;
  Epilogue(kernel, plan.problem, layoutOf(total.output), place).finish(softmax.finish(total));
}

//===----------------------------------------------------------------------===//
// In a cluster
//===----------------------------------------------------------------------===//

void SplitKeys::finishInCluster(const Partial &own, const Dim &ownPart, Value memory) {
  SmemType outputType = plan.partialOutputTile(), rowType = plan.partialRowTile();
  Value outputs = kernel.reuse(memory, outputType);
  // racecheck does not see stmatrix, and in reused memory would blame the copies before it.
  Value maxima = kernel.alloc(rowType);
  Value sums = kernel.alloc(rowType);
  StoreOp::create(kernel, own.output, outputs);
  // Every thread that has a row's figure stores it, in a column of its own.
  for (auto [figures, into] : {std::pair(own.max, maxima), {own.sum, sums}})
    StoreOp::create(kernel,
                    kernel.map(plan.scoreLayout().columnPerThread(), figures,
                               [](ValueRange figure) { return figure[0]; }),
                    into);
  kernel.sync(SyncScope::Cluster);

  // The smallest pieces that a subview can name are dealt out to the blocks.
  Point shape{8, outputType.getPanelWidth()};
  int vector = shape.row * shape.column / (plan.groupWarps() * warpSize);
  Layout layout = rowMajorLayout(shape, vector, shape.column / vector, plan.groupWarps());
  int across = outputType.getPanelCount();
  Dim pieces = ceilDiv(liveRows, shape.row) * across;
  kernel.loop(0, ceilDiv(pieces - ownPart, plan.cluster), [&](Dim round) {
    Dim piece = kernel.indices.let(round * plan.cluster + ownPart, pieces);
    Dim row = floorDiv(piece, across) * shape.row, column = mod(piece, across) * shape.column;
    auto partOf = [&](int rank) -> Partial {
      Value peer = kernel.indices.i32(rank);
      auto figuresIn = [&](Value all) {
        return kernel.load(kernel.subview(all, row, 0, {shape.row, rowType.getColumns()}), {},
                           layout.collapsed(Axis::Column), peer);
      };
      return {figuresIn(maxima), figuresIn(sums),
              kernel.load(kernel.subview(outputs, row, column, shape), {}, layout, peer)};
    };
    auto parts = llvm::map_to_vector(llvm::seq(plan.cluster), partOf);
    Partial total = parts.front();
    for (const Partial &part : llvm::drop_begin(parts))
      total = softmax.merge(total, part);
    store(total, row, column);
  });
  // A block's shared memory must outlive its peers' reads.
  kernel.sync(SyncScope::Cluster);
}

//===----------------------------------------------------------------------===//
// Through scratch space
//===----------------------------------------------------------------------===//

Place SplitKeys::locate(const Dim &part, const Dim &row, const Dim &firstColumn) {
  Dim offset = ((item * plan.splits() + part) * plan.tile.row + row) * pitch + firstColumn +
               Indices::column();
  return {kernel.indices.i32(offset),
          kernel.both(kernel.indices.isNonNegative(liveRows - 1 - row),
                      kernel.indices.isNonNegative(plan.splits() - 1 - part))};
}

void SplitKeys::writePartial(const Partial &own, const Dim &ownPart) {
  kernel.op().setScratchBytes(scratch.elementCount * sizeof(float));
  auto write = [&](Value frag, int vector, int column) {
    kernel.scatter(frag, scratch, vector, {},
                   [&](ValueRange) { return locate(ownPart, Indices::row(), column); });
  };
  write(own.output, 2, 0);
  write(own.max, 1, maxColumn);
  write(own.sum, 1, sumColumn);
}

void SplitKeys::finishByTicket() {
  int threads = plan.groupWarps() * warpSize;
  int threadsPerRow = std::gcd(plan.valueSize() / floatsPerAccess, threads);
  int rows = threads / threadsPerRow;
  Layout layout =
      rowMajorLayout({rows, plan.valueSize()}, floatsPerAccess, threadsPerRow, plan.groupWarps());
  kernel.whenLast(min(plan.tileCount(), plan.residentBlocks()), item, plan.splits(), [&] {
    kernel.loop(0, ceilDiv(liveRows, rows), [&](Dim pass) { mergeRows(layout, pass * rows); });
  });
}

/// Many parts are loaded before any is merged, since each load waits for L2.
void SplitKeys::mergeRows(const Layout &layout, const Dim &firstRow) {
  Layout perRow = layout.collapsed(Axis::Column);
  int together = std::clamp((plan.registersAvailable() - 48) / (layout.registerCount() + 4), 1, 16);
  Partial start = softmax.start(perRow, layout);

  Dim row = firstRow + Indices::row();
  auto partOf = [&](const Dim &part) -> Partial {
    auto read = [&](const Layout &shape, int vector, int column) {
      return kernel.gather(scratch, shape, vector, {},
                           [&](ValueRange) { return locate(part, row, column); });
    };
    // A part past the last reads as zeros, which must not count as a maximum.
    Value max = kernel.map(perRow, {read(perRow, 1, maxColumn), start.max}, [&](ValueRange x) {
      return arith::SelectOp::create(kernel, locate(part, row, 0).condition, x[0], x[1]);
    });
    return {max, read(perRow, 1, sumColumn), read(layout, floatsPerAccess, 0)};
  };
  auto mergeRound = [&](Dim round, Partial total) {
    auto parts = llvm::map_to_vector(llvm::seq(together),
                                     [&](int index) { return partOf(round * together + index); });
    for (const Partial &part : parts)
      total = softmax.merge(total, part);
    return total;
  };
  store(kernel.loop(0, ceilDiv(plan.splits(), together), start, mergeRound), firstRow, 0);
}

Dim SplitKeys::pieceCount(const AttentionPlan &plan) {
  return min(plan.rows(), plan.tile.row) * (plan.valueSize() / plan.mergedColumns());
}

/// All parts are loaded at once, each as a row of a fragment. Warps lie side by side along those
/// rows, so shuffles alone add them up.
void SplitKeys::finishPiece(const Dim &piece) {
  int width = plan.mergedColumns(), across = plan.valueSize() / width;
  int perWarp = width / plan.groupWarps();
  int lanesPerPart = perWarp / floatsPerAccess, together = warpSize / lanesPerPart;
  Layout layout({{floatsPerAccess, {0, 1}}, {plan.mostSplits() / together, {together, 0}}},
                {{lanesPerPart, {0, floatsPerAccess}}, {together, {1, 0}}},
                {{plan.groupWarps(), {0, perWarp}}});
  Layout perPart = layout.collapsed(Axis::Column);

  Dim row = floorDiv(piece, across), firstColumn = mod(piece, across) * width;
  auto read = [&](const Layout &shape, int vector, const Dim &part, const Dim &column) -> Value {
    return TransposeOp::create(kernel, kernel.gather(scratch, shape, vector, {}, [&](ValueRange) {
      return locate(part, row, column);
    }));
  };
  // A part past the last reads as zeros, which must not count as a maximum.
  Dim part = Indices::row();
  Partial total = softmax.mergeColumns({read(perPart, 1, min(part, plan.splits() - 1), maxColumn),
                                        read(perPart, 1, part, sumColumn),
                                        read(layout, floatsPerAccess, part, firstColumn)});
  total.output = TransposeOp::create(kernel, total.output);
  store(total, row, firstColumn);
}

} // namespace warpsmith::schedules
