#include "passes/schedules/attention/SplitKeys.h"

#include "passes/schedules/matmul/Epilogue.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {

static constexpr int floatsPerAccess = 4;

SplitKeys::SplitKeys(KernelBuilder &kernel, const AttentionPlan &plan, const QueryTile &tile,
                     Dim item)
    : kernel(kernel), plan(plan), tile(tile), softmax(kernel, plan, tile), item(std::move(item)),
      liveRows(min(plan.rows() - tile.place.m.first, plan.tile.row)), maxColumn(plan.valueSize()),
      sumColumn(maxColumn + 1), pitch(maxColumn + floatsPerAccess),
      scratch{MemoryKind::Scratch, 0, kernel.getF32Type(),
              min(plan.tileCount() * plan.splits(), plan.residentBlocks()) * plan.tile.row *
                  pitch} {}

Place SplitKeys::locate(const Dim &part, const Dim &firstRow, int firstColumn) {
  Dim row = firstRow + Indices::row();
  Dim offset = ((item * plan.splits() + part) * plan.tile.row + row) * pitch + firstColumn +
               Indices::column();
  return {kernel.indices.i32(offset),
          kernel.both(kernel.indices.isNonNegative(liveRows - 1 - row),
                      kernel.indices.isNonNegative(plan.splits() - 1 - part))};
}

void SplitKeys::finish(const Dim &part, const OnlineSoftmax::State &state, Value output) {
  Memory counters{MemoryKind::Counters, 0, kernel.getI32Type(),
                  min(plan.tileCount(), plan.residentBlocks())};
  kernel.op().setScratchBytes(scratch.elementCount * sizeof(float));
  kernel.op().setCounters(counters.elementCount);
  auto write = [&](Value frag, int vector, int column) {
    kernel.scatter(frag, scratch, vector, {}, [&](ValueRange) { return locate(part, 0, column); });
  };
  write(output, 2, 0);
  write(state.max, 1, maxColumn);
  write(state.sum, 1, sumColumn);

  int threads = plan.groupWarps() * warpSize;
  int threadsPerRow = std::gcd(plan.valueSize() / floatsPerAccess, threads);
  int rows = threads / threadsPerRow;
  Layout layout =
      rowMajorLayout({rows, plan.valueSize()}, floatsPerAccess, threadsPerRow, plan.groupWarps());
  Values ticket{kernel.buffer(counters), kernel.indices.i32(item),
                kernel.indices.i32(plan.splits())};
  kernel.when(TicketOp::create(kernel, ticket[0], ticket[1], ticket[2], nullptr), [&] {
    kernel.loop(0, ceilDiv(liveRows, rows), [&](Dim pass) { mergeRows(layout, pass * rows); });
  });
}

/// Many parts are loaded before any is merged, since each load waits for L2.
void SplitKeys::mergeRows(const Layout &layout, const Dim &firstRow) {
  Layout perRow = layout.collapsed(Axis::Column);
  int together = std::clamp((plan.registersAvailable() - 48) / (layout.registerCount() + 4), 1, 16);
  OnlineSoftmax::State start = softmax.start(perRow);
  Values merged{start.max, start.sum, kernel.fill(layout, kernel.getF32FloatAttr(0))};

  merged =
      kernel.loop(0, ceilDiv(plan.splits(), together), merged, [&](Dim round, ValueRange before) {
        SmallVector<Values, 0> parts;
        for (int index = 0; index < together; ++index) {
          Dim part = round * together + index;
          auto read = [&](const Layout &shape, int vector, int column) {
            return kernel.gather(scratch, shape, vector, {},
                                 [&](ValueRange) { return locate(part, firstRow, column); });
          };
          // A part past the last reads as zeros, which must not count as a maximum.
          Value max =
              kernel.map(perRow, {read(perRow, 1, maxColumn), start.max}, [&](ValueRange x) {
                return arith::SelectOp::create(kernel, locate(part, firstRow, 0).condition, x[0],
                                               x[1]);
              });
          parts.push_back({max, read(perRow, 1, sumColumn), read(layout, floatsPerAccess, 0)});
        }
        Values total = before;
        for (const Values &part : parts) {
          auto [state, mine, theirs] = softmax.merge({total[0], total[1]}, {part[0], part[1]});
          total = {state.max, state.sum,
                   kernel.add(softmax.scaled(total[2], mine), softmax.scaled(part[2], theirs))};
        }
        return total;
      });

  TilePlace place = tile.place;
  place.m = Span{place.m.first + firstRow, place.m.extent};
  Epilogue(kernel, plan.problem, layout, place).finish(softmax.normalized(merged[2], merged[1]));
}

} // namespace warpsmith::schedules
