#include "passes/schedules/DeviceLength.h"

#include "dialects/graph/Caches.h"
#include "dialects/tile/Faults.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {

/// The host cannot check it. One that does not fit is a fault, and is clamped to what the buffers
/// hold.
static Dim fetchLength(KernelBuilder &kernel, const Problem &problem) {
  Indices &indices = kernel.indices;
  Dim longest = Dim::symbol(graph::cache::longest);
  Value buffer = kernel.buffer({MemoryKind::Length, 0, kernel.getI64Type(), 1});
  Value given = FetchOp::create(kernel, kernel.getI64Type(), buffer, indices.i64(0));
  Value shortest = indices.i64(problem.ranges.getSymbol(graph::cache::length).lo);
  Value length = arith::MaxSIOp::create(kernel, given, shortest);
  length = arith::MinSIOp::create(kernel, length, indices.i64(longest));
  kernel.fault(arith::CmpIOp::create(kernel, arith::CmpIPredicate::ne, length, given), lengthCheck,
               given);
  return indices.bind(arith::TruncIOp::create(kernel, kernel.getI32Type(), length), longest + 1);
}

void readLengthOnDevice(KernelBuilder &kernel, const Problem &problem) {
  KernelOp op = kernel.op();
  Dim grid = op.getGrid();
  SmallVector<std::pair<BlockArgument, Dim>> computed;
  for (BlockArgument argument : op.getArguments())
    if (auto source = dyn_cast<sym::DimAttr>(op.getSource(argument.getArgNumber())))
      if (graph::usesDeviceLength(source.getValue()))
        computed.emplace_back(argument, source.getValue());

  op.setGrid(graph::boundOnHost(grid));
  if (std::optional<Dim> bytes = op.getScratchBytes())
    op.setScratchBytes(graph::boundOnHost(*bytes));
  if (std::optional<Dim> counters = op.getCounters())
    op.setCounters(graph::boundOnHost(*counters));
  if (computed.empty() && !graph::usesDeviceLength(grid))
    return;

  Indices &indices = kernel.indices;
  kernel.setInsertionPointToStart(&op.getBody().front());
  Dim length = fetchLength(kernel, problem);
  auto actual = [&](const Dim &dim) { return dim.substituteSymbol(graph::cache::length, length); };
  if (graph::usesDeviceLength(grid))
    LeaveOp::create(kernel, indices.isNonNegative(kernel.clusterIndex() - actual(grid)));
  for (auto [argument, value] : computed) {
    bool isNarrow = argument.getType().isInteger(32);
    if (isNarrow)
      kernel.requireFitsI32(graph::boundOnHost(value));
    argument.replaceAllUsesWith(isNarrow ? indices.i32(actual(value)) : indices.i64(actual(value)));
    (void)op.eraseArgument(argument.getArgNumber());
  }
}

} // namespace warpsmith::schedules
