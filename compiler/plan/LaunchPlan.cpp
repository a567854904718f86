#include "compiler/plan/LaunchPlan.h"

#include "compiler/arbiter/KernelNames.h"
#include "compiler/plan/Work.h"
#include "dialects/graph/Caches.h"
#include "dialects/graph/Checks.h"
#include "dialects/graph/Model.h"
#include "dialects/tile/Faults.h"
#include "dialects/tile/Phases.h"

using namespace mlir;
using namespace warpsmith::runtime;

namespace warpsmith::plan {
namespace {

class Planner {
public:
  Planner(Interface &interface, func::FuncOp model, ArrayRef<PlannedOp> ops);

  runtime::Operation plan(const PlannedOp &planned);
  ExprId workspaceBytes() { return exprs.add(scratchStart, scratchBytes); }

  /// The checks of the ops that are planned so far.
  std::vector<Check> checks;

private:
  ExprId guardOf(const PlannedOp &planned, const KernelUse &use);
  /// `bytes`, rounded up for alignment, when `use` runs, and otherwise 0.
  ExprId bytesWhenUsed(const PlannedOp &planned, const KernelUse &use, const Dim &bytes);
  ExprId counterBytes(const PlannedOp &planned);
  Pointer addressOf(graph::OpKind op, tile::MemoryAttr memory);
  TensorMap tensorMap(graph::OpKind op, tile::StridedAttr tensor, tile::TensorMapType type);
  Launch launch(graph::OpKind op, const KernelUse &use, int phase);
  std::optional<ExprId> estimate(const Dim &count);

  Interface &interface;
  ExprTable &exprs;
  ExprId countersStart, nextCounter, scratchStart, scratchBytes = ExprId::Zero;
};

} // namespace

Planner::Planner(Interface &interface, func::FuncOp model, ArrayRef<PlannedOp> ops)
    : interface(interface), exprs(interface.exprs()),
      countersStart(interface.expr(graph::getWorkspaceSize(model))), nextCounter(countersStart),
      scratchStart(countersStart) {
  for (const PlannedOp &planned : ops)
    scratchStart = exprs.add(scratchStart, counterBytes(planned));
  if (graph::getRanges(model).symbols().contains(graph::cache::length))
    checks.push_back({fmt::format("input '{}' holds ", graph::cache::lengthInput.str()),
                      ", so the cache is full or its length is wrong: with the new positions it "
                      "must fit the capacity, and the range that the model was compiled for"});
}

ExprId Planner::guardOf(const PlannedOp &planned, const KernelUse &use) {
  if (planned.uses.size() == 1)
    return ExprId::One;
  auto isIn = [&](const Dim &value, const schedules::SizeSet &sizes) {
    ExprId extent = interface.expr(graph::boundOnHost(value));
    ExprId reaches = exprs.lessEqual(exprs.constant(sizes.range.lo), extent);
    ExprId within = exprs.both(reaches, exprs.lessEqual(extent, exprs.constant(sizes.range.hi)));
    if (sizes.divisor == 1)
      return within;
    ExprId rest = exprs.mod(extent, exprs.constant(sizes.divisor));
    return exprs.both(within, sizes.multiples ? exprs.equal(rest, ExprId::Zero)
                                              : exprs.lessEqual(ExprId::One, rest));
  };
  ExprId any = ExprId::Zero;
  for (const arbiter::Sizes &sizes : use.sizes) {
    ExprId within = isIn(planned.bucketExtent, sizes);
    if (sizes.regime)
      for (const auto &[extent, values] : sizes.regime->conditions)
        within = exprs.both(within, isIn(extent, values));
    any = exprs.max(any, within);
  }
  return any;
}

ExprId Planner::bytesWhenUsed(const PlannedOp &planned, const KernelUse &use, const Dim &bytes) {
  ExprId aligned = interface.expr(ceilDiv(bytes, bufferAlignment) * bufferAlignment);
  return exprs.mul(aligned, guardOf(planned, use));
}

ExprId Planner::counterBytes(const PlannedOp &planned) {
  ExprId bytes = ExprId::Zero;
  for (const KernelUse &use : planned.uses)
    if (std::optional<Dim> counters = use.kernel.getCounters())
      bytes = exprs.add(bytes, bytesWhenUsed(planned, use, *counters * sizeof(int32_t)));
  return bytes;
}

Pointer Planner::addressOf(graph::OpKind op, tile::MemoryAttr memory) {
  switch (memory.getKind()) {
  case tile::MemoryKind::Operand:
  case tile::MemoryKind::Constant:
    return interface.addressOf(op->getOperand(memory.getIndex()));
  case tile::MemoryKind::Result:
    return interface.addressOf(op->getResult(memory.getIndex()));
  case tile::MemoryKind::Scratch:
    return {BufferKind::Workspace, 0, scratchStart};
  case tile::MemoryKind::Counters:
    return {BufferKind::Workspace, 0, nextCounter};
  case tile::MemoryKind::Length:
    return interface.addressOfLength();
  case tile::MemoryKind::Fault:
    return {BufferKind::Fault};
  }
  llvm_unreachable("unknown memory");
}

TensorMap Planner::tensorMap(graph::OpKind op, tile::StridedAttr tensor, tile::TensorMapType type) {
  int bytes = type.getElementType().getIntOrFloatBitWidth() / 8;
  TensorMap map{.base = addressOf(op, tensor.getMemory()),
                .type = storedType(type.getElementType()),
                .box = {type.getSwizzle() / bytes, type.getBoxRows()},
                .swizzleBytes = type.getSwizzle() > 16 ? type.getSwizzle() : 0,
                .l2PromotionBytes = 128};
  map.base.offset = exprs.add(map.base.offset, interface.expr(tensor.getOffset() * bytes));
  if (tile::CornersAttr corners = tensor.getCorners())
    for (auto [lower, upper, stride] :
         llvm::zip_equal(corners.getLower(), corners.getUpper(), corners.getStrides()))
      map.windows.push_back({interface.expr(lower), interface.expr(upper), stride});
  else
    map.box.resize(type.getRank(), 1);
  for (const Dim &extent : tensor.getExtents())
    map.extents.push_back(interface.expr(extent));
  for (const Dim &stride : tensor.getStrides())
    map.byteStrides.push_back(interface.expr(stride * bytes));
  return map;
}

Launch Planner::launch(graph::OpKind op, const KernelUse &use, int phase) {
  tile::KernelOp kernel = use.kernel;
  auto inPhase = [&](const Dim &value) {
    return interface.expr(value.substituteSymbol(tile::phaseSymbol, phase)
                              .substituteSymbol(tile::firstCheckSymbol, std::ssize(checks) + 1));
  };
  Launch launch{.kernel = use.index, .dependent = kernel.isDependent()};
  launch.grid[0] = inPhase(kernel.getGrid() * kernel.getCluster());
  launch.arguments.reserve(kernel.getNumArguments());
  for (auto [index, type] : llvm::enumerate(kernel.getArgumentTypes())) {
    Attribute source = kernel.getSource(index);
    if (auto memory = dyn_cast<tile::MemoryAttr>(source))
      launch.arguments.emplace_back(addressOf(op, memory));
    else if (auto tensor = dyn_cast<tile::StridedAttr>(source))
      launch.arguments.emplace_back(tensorMap(op, tensor, cast<tile::TensorMapType>(type)));
    else
      launch.arguments.emplace_back(
          Scalar{storedType(type), inPhase(cast<sym::DimAttr>(source).getValue())});
  }
  return launch;
}

/// The count as an expression, or nothing if it overflows. It serves only reports.
std::optional<ExprId> Planner::estimate(const Dim &count) {
  if (count.hasOverflowed())
    return std::nullopt;
  return interface.expr(graph::boundOnHost(count));
}

runtime::Operation Planner::plan(const PlannedOp &planned) {
  runtime::Operation operation{planned.name, arbiter::sourceNodesOf(planned.op)};
  operation.flops = estimate(countFlops(planned.op));
  operation.bytes = estimate(countBytes(planned.op));
  ExprId ownCounters = counterBytes(planned);
  // The first op with counters clears those of the whole run.
  bool clears = ownCounters != ExprId::Zero && nextCounter == countersStart;
  for (const KernelUse &use : planned.uses) {
    Variant &variant = operation.variants.emplace_back(guardOf(planned, use));
    if (clears)
      variant.steps.emplace_back(
          Clear{{BufferKind::Workspace, 0, countersStart}, exprs.sub(scratchStart, countersStart)});
    for (int phase = 0; phase < tile::phaseCount(use.kernel); ++phase)
      variant.steps.emplace_back(launch(planned.op, use, phase));
    if (std::optional<Dim> bytes = use.kernel.getScratchBytes())
      scratchBytes = exprs.max(scratchBytes, bytesWhenUsed(planned, use, *bytes));
  }
  if (planned.uses.empty())
    operation.variants.emplace_back();
  nextCounter = exprs.add(nextCounter, ownCounters);
  for (graph::CheckOp check : graph::getChecks(planned.op))
    checks.push_back({check.getBefore().str(), check.getAfter().str(), check.getType().isF32()});
  return operation;
}

void planLaunches(Interface &interface, func::FuncOp model, ArrayRef<PlannedOp> ops,
                  TargetPlan &plan) {
  Planner planner(interface, model, ops);
  for (const PlannedOp &planned : ops)
    plan.operations.push_back(planner.plan(planned));
  plan.workspaceBytes = planner.workspaceBytes();
  plan.checks = std::move(planner.checks);
}

} // namespace warpsmith::plan
