#include "passes/schedules/matmul/Runs.h"

#include "dialects/graph/Groups.h"

using namespace mlir;

namespace warpsmith::schedules {

/// An element of a list, clamped to `[0, highest]` so that no list can lead outside a tensor.
static Dim fetchClamped(KernelBuilder &kernel, unsigned operand, const Dim &offset,
                        const Dim &highest) {
  Indices &indices = kernel.indices;
  Value list = kernel.buffer(Memory::operand(kernel.problem.op, operand));
  Value given = tile::FetchOp::create(kernel, kernel.getI32Type(), list, indices.i64(offset));
  Value below = arith::MinSIOp::create(kernel, given, indices.i32(highest));
  return indices.bind(arith::MaxSIOp::create(kernel, below, indices.i32(0)), highest + 1);
}

std::optional<Runs> Runs::of(graph::Product op) {
  return op.getGroupsAttr() ? std::optional(Runs(op)) : std::nullopt;
}

Dim Runs::most() const {
  graph::RunsAttr list = groups.getRuns();
  return list ? max(graph::shapeOf(op->getOperand(list.getOperand()))[0] - 2, 0) : op.getM();
}

Dim Runs::fetchCount(KernelBuilder &kernel) const {
  graph::RunsAttr list = groups.getRuns();
  return list ? fetchClamped(kernel, list.getOperand(), 0, most()) : op.getM();
}

Runs::Run Runs::fetch(KernelBuilder &kernel, const Dim &index) const {
  Span rows{index, index + 1};
  if (graph::RunsAttr list = groups.getRuns())
    rows = {fetchClamped(kernel, list.getOperand(), index + 1, op.getM()),
            fetchClamped(kernel, list.getOperand(), index + 2, op.getM())};
  Dim row = min(rows.first, max(op.getM() - 1, 0));
  return {rows, fetchClamped(kernel, groups.getOperand(), row, groups.getCount() - 1)};
}

Runs::Expected Runs::expect(int64_t m) const {
  auto count = double(groups.getCount()), rows = double(m);
  double used = std::max(count * (1 - std::pow(1 - 1 / count, rows)), 1.0);
  if (!groups.getRuns())
    return {rows, used, 1};
  int64_t length = longest().getConstant().value_or(
      graph::chooseLongestRun(m, groups.getCount()).constantTerm());
  // The last run of a large group is half full.
  return {std::ceil(std::max(used, rows / double(length) + used / 2)), used, std::min(length, m)};
}

} // namespace warpsmith::schedules
