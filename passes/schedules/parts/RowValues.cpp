#include "passes/schedules/parts/RowValues.h"

#include "dialects/graph/RowStatistics.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {

/// The rows of `layout`, with at least `count` columns. The lanes that share a row divide those
/// among them, and each warp has them all, so a sum needs no shared memory.
static Layout layoutOfTerms(const Layout &layout, int count) {
  constexpr int widestVector = 4;
  Digits lanes(layout.lanes());
  int sharers = 1;
  for (Digit digit : lanes)
    sharers *= digit.step.column ? digit.size : 1;
  int each = llvm::divideCeil(count, sharers), run = std::gcd(each, widestVector), span = run;
  for (Digit &digit : lanes)
    if (digit.step.column)
      digit.step.column = std::exchange(span, span * digit.size);
  Layout rows = layout.collapsed(Axis::Column);
  Digits registers{{run, {0, 1}}, {each / run, {0, span}}};
  llvm::append_range(registers, rows.registers());
  return {registers, lanes, rows.warps()};
}

static Placement fromFirstColumn(TilePlace place, const Layout &layout, int row) {
  // The guard of a leading sum is tighter than N.
  place.n = {0, place.n.extent, /*mayOverhang=*/false};
  return place.placement(layout, {row, 0});
}

RowValues::RowValues(KernelBuilder &kernel, const Results &results, const Layout &layout,
                     const TilePlace &place, int row)
    : kernel(kernel), results(results), firstColumn(place.n.first),
      rows(kernel, *results.op.getBody(),
           fromFirstColumn(place, layout.collapsed(Axis::Column), row)) {
  for (graph::RowReduceOp sum : results.leadingSums) {
    Layout spread = layoutOfTerms(layout, graph::countLeadingTerms(sum));
    FragmentEmitter body(kernel, *results.op.getBody(), fromFirstColumn(place, spread, row));
    terms.push_back(body.evaluate(sum.getValue(), sum.getType()));
  }
}

int RowValues::countRegisters(const Results &results, const Layout &layout) {
  int registers = 0;
  for (graph::RowReduceOp sum : results.leadingSums)
    registers += layoutOfTerms(layout, graph::countLeadingTerms(sum)).registerCount();
  return registers;
}

void RowValues::finish() {
  for (auto [sum, frag] : llvm::zip_equal(results.leadingSums, terms))
    rows.bind(sum->getResult(0), kernel.reduce(arith::AtomicRMWKind::addf, frag));
  SmallVector<graph::StoreOp, 2> stores;
  for (Operation *op : results.afterLeadingSums) {
    auto isElsewhere = [&](Operation *user) { return !results.afterLeadingSums.contains(user); };
    if (auto store = dyn_cast<graph::StoreOp>(op))
      stores.push_back(store);
    else if (Value value = op->getResult(0); llvm::any_of(value.getUsers(), isElsewhere))
      finished.emplace_back(value, rows.evaluate(value, value.getType()));
  }
  if (stores.empty())
    return;
  kernel.when(kernel.indices.isNonNegative(-firstColumn), [&] {
    FragmentEmitter inside = rows;
    for (graph::StoreOp store : stores)
      inside.store(store);
  });
}

void RowValues::bindIn(FragmentEmitter &body) const {
  for (auto [value, frag] : finished)
    body.bind(value, frag);
}

} // namespace warpsmith::schedules
