#include "passes/schedules/DependentLaunch.h"

#include "dialects/graph/Caches.h"
#include "dialects/graph/Constants.h"
#include "dialects/tile/Phases.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {

/// The first kernel of a loop's body follows the last of the round before.
static bool followsAnotherKernel(Operation *op) {
  if (auto function = op->getParentOfType<func::FuncOp>(); function && function.isPrivate())
    return true;
  while ((op = op->getPrevNode()))
    if (isa<graph::OpKind>(op))
      return true;
  return false;
}

std::string describeOverlap(graph::OpKind op, const Target &target) {
  std::string text;
  for (Value operand : op->getOperands())
    text += operand.getDefiningOp<graph::ConstantOp>() ? 'c' : 'v';
  return target.has(Feature::GridDependency) && followsAnotherKernel(op) ? text + " waits" : text;
}

/// How much of a constant operand is worth having in L2 before the kernel needs it.
static Dim bytesToPrefetch(const Problem &problem, unsigned operand) {
  // Biases and scales. Of a larger table, a kernel may read only a few rows.
  constexpr int64_t smallTable = 64 << 10;
  // With more rows the tensor cores are the limit, and a long prefetch only delays their start.
  constexpr int64_t memoryBoundRows = 128;
  Value tensor = problem.op->getOperand(operand);
  int64_t bytes = graph::getStorageBytes(graph::elementTypeOf(tensor),
                                         product(graph::shapeOf(tensor)).constantTerm());
  auto op = dyn_cast<graph::Product>(problem.op.getOperation());
  auto isThis = [&](graph::MatrixAttr factor) { return factor.getOperand() == operand; };
  if (!op || llvm::none_of(op.getBs(), isThis))
    return bytes <= smallTable ? bytes : 0;
  // About what DRAM delivers during a wait. With more, it would idle while the kernel caught up.
  int64_t room = problem.card.l2Bytes / 25 / op.getBs().size();
  Dim rows = graph::boundOnHost(op.getM());
  return min(floorDiv(room, max(ceilDiv(rows, memoryBoundRows), 1)), bytes);
}

/// The blocks take one stretch each, in address order, which suits DRAM best.
static void prefetch(KernelBuilder &kernel, unsigned operand, const Dim &wanted) {
  constexpr int64_t unit = 16, shortestStretch = 4096;
  int cluster = kernel.op().getCluster();
  Dim bytes = floorDiv(wanted, unit) * unit, blocks = max(kernel.op().getGrid() * cluster, 1);
  Dim stretch = max(ceilDiv(bytes, blocks * unit) * unit, shortestStretch);
  Dim block = kernel.clusterIndex() * cluster + kernel.rank();
  kernel.when(kernel.indices.isNonNegative(ceilDiv(bytes, stretch) - 1 - block), [&] {
    Dim start = kernel.indices.let(block * stretch, bytes);
    Values operands{kernel.buffer({MemoryKind::Constant, operand, kernel.getI8Type(), bytes}),
                    kernel.indices.i32(start), kernel.indices.i32(min(bytes - start, stretch))};
    PrefetchOp::create(kernel, operands[0], operands[1], operands[2]);
  });
}

/// A block takes its tensor memory first. Otherwise the next kernel could get it, and then wait for
/// this one for ever.
static void signalDependents(KernelBuilder &kernel) {
  for (TmemRingOp ring : kernel.op().getOps<TmemRingOp>())
    if (kernel.getInsertionBlock() == ring->getBlock() &&
        !ring->isBeforeInBlock(&*kernel.getInsertionPoint()))
      kernel.setInsertionPointAfter(ring);
  GridDepOp::create(kernel, GridAction::Signal);
}

void overlapWithEarlierKernels(KernelBuilder &kernel, const Problem &problem, bool needsIdleCard) {
  if (!problem.target.has(Feature::GridDependency))
    return;
  kernel.setInsertionPointToStart(&kernel.op().getBody().front());
  bool follows = followsAnotherKernel(problem.op) || phaseCount(kernel.op()) > 1;
  if (needsIdleCard || !follows)
    return signalDependents(kernel);

  for (auto [index, operand] : llvm::enumerate(problem.op->getOperands()))
    if (operand.getDefiningOp<graph::ConstantOp>())
      if (Dim bytes = bytesToPrefetch(problem, index); bytes != 0)
        prefetch(kernel, index, bytes);
  for (Operation *access : kernel.op().getAccessesBeforeWait()) {
    kernel.setInsertionPoint(access);
    GridDepOp::create(kernel, GridAction::Wait);
    // Any sooner, and a whole queue of waiting kernels would take up the SMs.
    signalDependents(kernel);
  }
}

} // namespace warpsmith::schedules
