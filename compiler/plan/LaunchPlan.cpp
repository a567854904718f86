#include "compiler/plan/LaunchPlan.h"

#include "compiler/arbiter/KernelNames.h"
#include "compiler/plan/Work.h"
#include "dialects/graph/Caches.h"
#include "dialects/graph/Checks.h"
#include "dialects/graph/Constants.h"
#include "dialects/graph/Control.h"
#include "dialects/graph/Model.h"
#include "dialects/tile/Faults.h"
#include "dialects/tile/Phases.h"

using namespace mlir;
using namespace warpsmith::runtime;

namespace warpsmith::plan {
namespace {

/// Where the tensors of one function are.
struct Frame {
  SmallVector<Pointer> inputs, outputs;
  /// The start of the workspace of the stage that holds each intermediate.
  DenseMap<Value, Pointer> bases;
};

/// The parts of the workspace of the stage that is being planned, from its `base`.
struct Stage {
  Pointer base;
  ExprId countersStart, nextCounter, scratchStart;
};

class Planner {
public:
  Planner(Interface &interface, ArrayRef<PlannedOp> ops, TargetPlan &target)
      : interface(interface), exprs(interface.exprs()), waiting(ops), target(target) {}

  void plan(func::FuncOp function, Frame given);

private:
  Pointer reserve(ExprId bytes);
  Pointer offset(Pointer pointer, ExprId bytes) {
    return {pointer.buffer, pointer.index, exprs.add(pointer.offset, bytes)};
  }
  ExprId aligned(const Dim &bytes) {
    return interface.expr(ceilDiv(bytes, bufferAlignment) * bufferAlignment);
  }
  void beginStage(mlir::Operation *start, mlir::Operation *first);
  void notePlaces(mlir::Operation *op);
  std::vector<Constraint> describe(ArrayRef<graph::RequireAttr> requirements);
  Loop plan(graph::LoopOp op);
  runtime::Operation plan(const PlannedOp &planned);

  ExprId guardOf(const PlannedOp &planned, const KernelUse &use);
  /// `bytes`, rounded up for alignment, when `use` runs, and otherwise 0.
  ExprId bytesWhenUsed(const PlannedOp &planned, const KernelUse &use, const Dim &bytes) {
    return exprs.mul(aligned(bytes), guardOf(planned, use));
  }
  ExprId counterBytes(const PlannedOp &planned);
  Pointer addressOf(Value tensor);
  Pointer addressOf(graph::OpKind op, tile::MemoryAttr memory);
  TensorMap tensorMap(graph::OpKind op, tile::StridedAttr tensor, tile::TensorMapType type);
  Launch launch(graph::OpKind op, const KernelUse &use, int phase);
  std::optional<ExprId> estimate(const Dim &count);

  Interface &interface;
  ExprTable &exprs;
  ArrayRef<PlannedOp> waiting;
  TargetPlan &target;
  Frame frame;
  Stage stage{};
};

} // namespace

/// Memory whose size is known before the run is part of the one workspace that the caller gives.
Pointer Planner::reserve(ExprId bytes) {
  if (interface.isUnforeseen(bytes)) {
    target.areas.push_back(bytes);
    return {BufferKind::Area, uint32_t(target.areas.size() - 1)};
  }
  return {BufferKind::Workspace, 0,
          std::exchange(target.workspaceBytes, exprs.add(target.workspaceBytes, bytes))};
}

/// `start` is the function or the control op in front of the stage's `first` op.
void Planner::beginStage(mlir::Operation *start, mlir::Operation *first) {
  DenseSet<mlir::Operation *> members;
  for (mlir::Operation *op = first; op && !graph::isControl(op); op = op->getNextNode())
    members.insert(op);
  stage.countersStart = stage.nextCounter = stage.scratchStart =
      interface.expr(graph::getWorkspaceSize(start));
  ExprId scratchBytes = ExprId::Zero;
  for (const PlannedOp &planned : waiting) {
    if (!members.contains(planned.op))
      continue;
    stage.scratchStart = exprs.add(stage.scratchStart, counterBytes(planned));
    for (const KernelUse &use : planned.uses)
      if (std::optional<Dim> bytes = use.kernel.getScratchBytes())
        scratchBytes = exprs.max(scratchBytes, bytesWhenUsed(planned, use, *bytes));
  }
  stage.base = reserve(exprs.add(stage.scratchStart, scratchBytes));
}

void Planner::notePlaces(mlir::Operation *op) {
  for (OpResult result : op->getResults()) {
    Value updated = graph::getUpdated(result);
    Pointer base = updated ? frame.bases.lookup(updated) : stage.base;
    frame.bases[result] = base;
  }
}

Pointer Planner::addressOf(Value tensor) {
  graph::Storage storage = graph::getStorage(tensor);
  switch (storage.kind) {
  case graph::Storage::Kind::Input:
    return frame.inputs[storage.index];
  case graph::Storage::Kind::Output:
    return frame.outputs[storage.index];
  case graph::Storage::Kind::Constant:
    return interface.addressOf(storage.constant);
  case graph::Storage::Kind::Workspace:
    return offset(frame.bases.at(tensor), interface.expr(storage.offset));
  }
  llvm_unreachable("unknown storage");
}

std::vector<Constraint> Planner::describe(ArrayRef<graph::RequireAttr> requirements) {
  std::vector<Constraint> constraints;
  for (graph::RequireAttr requirement : requirements)
    constraints.push_back(interface.describe(requirement));
  return constraints;
}

/// Plans the body too. A carried value alternates between two buffers. The other results are
/// stacked in a buffer of the loop's own, since its final place may depend on what the loop finds.
Loop Planner::plan(graph::LoopOp op) {
  func::FuncOp body = op.getFunction();
  Loop loop{.symbol = interface.indexOf(op.getSymbol()), .count = interface.expr(op.getCount())};
  Dim round = Dim::symbol(op.getSymbol());
  Frame inner;
  for (Value input : op.getInputs())
    inner.inputs.push_back(addressOf(input));
  for (auto [index, type, result] : llvm::enumerate(body.getResultTypes(), op.getResults())) {
    auto tensor = cast<graph::TensorType>(type);
    Dim size = ceilDiv(tensor.getNumElements() * graph::getStorageBits(tensor.getElementType()), 8);
    ExprId bytes = interface.expr(size);
    if (index < op.getCarried()) {
      Pointer pair = reserve(exprs.mul(aligned(size), exprs.constant(2)));
      auto in = [&](const Dim &which) {
        return offset(pair, exprs.mul(aligned(size), interface.expr(mod(which, 2))));
      };
      loop.before.push_back({pair, std::exchange(inner.inputs[index], in(round)), bytes});
      inner.outputs.push_back(in(round + 1));
      loop.after.push_back({addressOf(result), in(round), bytes});
      continue;
    }
    Pointer stack = reserve(aligned(size * (op.getConditional() ? round + 1 : op.getCount())));
    Pointer row = offset(stack, interface.expr(size * round));
    // Kernels cannot store a row that may be misaligned.
    if (size.knownDivisor() % Tensor().alignment == 0 ||
        graph::getRanges(body).getSymbol(op.getSymbol()).hi == 0)
      inner.outputs.push_back(row);
    else
      loop.afterEach.push_back({row, inner.outputs.emplace_back(reserve(aligned(size))), bytes});
    loop.after.push_back({addressOf(result), stack, interface.expr(size * round)});
  }
  if (op.getConditional())
    loop.condition = inner.inputs.front();
  loop.bodyConstraints = describe(graph::placeRequirements(body).lookup(nullptr));

  size_t first = target.operations.size();
  plan(body, std::move(inner));
  loop.length = target.operations.size() - first;
  return loop;
}

void Planner::plan(func::FuncOp function, Frame given) {
  Frame outerFrame = std::exchange(frame, std::move(given));
  Stage outerStage = stage;
  auto requirements = graph::placeRequirements(function);
  beginStage(function, &function.front().front());
  for (mlir::Operation &op : function.front()) {
    if (isa<graph::OpKind>(op)) {
      notePlaces(&op);
      target.operations.push_back(plan(waiting.consume_front()));
    }
    if (!graph::isControl(&op))
      continue;
    beginStage(&op, op.getNextNode());
    notePlaces(&op);
    size_t place = target.operations.size();
    target.operations.push_back({fmt::format("{} {}", op.getName().stripDialect().str(),
                                             graph::getDefinedSymbols(&op).front().str()),
                                 {sourceNodeOf(&op)},
                                 {{}}});
    auto read = dyn_cast<graph::ReadOp>(op);
    Control control =
        read ? Control(Read{interface.indexOf(read.getSymbol()), addressOf(read.getInput())})
             : Control(plan(cast<graph::LoopOp>(op)));
    std::visit([&](auto &each) { each.constraints = describe(requirements.lookup(&op)); }, control);
    target.operations[place].control = std::move(control);
  }
  frame = std::move(outerFrame);
  stage = outerStage;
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
    return addressOf(op->getOperand(memory.getIndex()));
  case tile::MemoryKind::Result:
    return addressOf(op->getResult(memory.getIndex()));
  case tile::MemoryKind::Scratch:
    return offset(stage.base, stage.scratchStart);
  case tile::MemoryKind::Counters:
    return offset(stage.base, stage.nextCounter);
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
    return interface.expr(
        value.substituteSymbol(tile::phaseSymbol, phase)
            .substituteSymbol(tile::firstCheckSymbol, std::ssize(target.checks) + 1));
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
  // The first op with counters clears those of the whole stage.
  bool clears = ownCounters != ExprId::Zero && stage.nextCounter == stage.countersStart;
  for (const KernelUse &use : planned.uses) {
    Variant &variant = operation.variants.emplace_back(guardOf(planned, use));
    if (clears)
      variant.steps.emplace_back(Clear{offset(stage.base, stage.countersStart),
                                       exprs.sub(stage.scratchStart, stage.countersStart)});
    for (int phase = 0; phase < tile::phaseCount(use.kernel); ++phase)
      variant.steps.emplace_back(launch(planned.op, use, phase));
  }
  if (planned.uses.empty())
    operation.variants.emplace_back();
  stage.nextCounter = exprs.add(stage.nextCounter, ownCounters);
  for (graph::CheckOp check : graph::getChecks(planned.op))
    target.checks.push_back(
        {check.getBefore().str(), check.getAfter().str(), check.getType().isF32()});
  return operation;
}

void planLaunches(Interface &interface, func::FuncOp model, ArrayRef<PlannedOp> ops,
                  TargetPlan &plan) {
  if (graph::getRanges(model).symbols().contains(graph::cache::length))
    plan.checks.push_back(
        {fmt::format("input '{}' holds ", graph::cache::lengthInput.str()),
         ", so the cache is full or its length is wrong: with the new positions it "
         "must fit the capacity, and the range that the model was compiled for"});
  Frame frame;
  for (uint32_t index = 0; index < model.getNumArguments(); ++index)
    frame.inputs.push_back({BufferKind::Input, index});
  for (uint32_t index = 0; index < model.getNumResults(); ++index)
    frame.outputs.push_back({BufferKind::Output, index});
  Planner(interface, ops, plan).plan(model, std::move(frame));
}

} // namespace warpsmith::plan
