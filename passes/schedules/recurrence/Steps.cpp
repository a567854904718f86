#include "passes/schedules/recurrence/Steps.h"

using namespace mlir;

namespace warpsmith::schedules {

Steps::Steps(KernelBuilder &kernel, graph::RecurrenceOp op, Placement given)
    : kernel(kernel), op(op), points(std::move(given)) {
  points.rows.mayOverhang = points.columns.mayOverhang = false;
}

SmallVector<graph::LoadOp> Steps::findInputs(graph::RecurrenceOp op) {
  return llvm::filter_to_vector(op.getBody()->getOps<graph::LoadOp>(), [&](graph::LoadOp load) {
    return load.getTensor() >= op.getCarried() && load->getNumOperands() == 0;
  });
}

int Steps::countInstructions(graph::RecurrenceOp op) {
  int count = 0;
  for (Operation &inner : *op.getBody())
    count += isa<math::MathDialect>(inner.getDialect()) || isa<arith::DivFOp>(inner) ? 16
             : isa<graph::LoadOp, graph::StoreOp>(inner)                             ? 4
                                                                                     : 1;
  return count;
}

FragmentEmitter Steps::emitterAt(const Dim &step, bool mayBeBeyond) const {
  Placement placed = points;
  placed.coordinates.front() = step;
  if (mayBeBeyond)
    placed.guards.push_back(op.getSteps() - 1 - step);
  return {kernel, *op.getBody(), placed};
}

Place Steps::locateState() const {
  Dim offset = kernel.indices.assumed.refine(op.getStateOffset());
  return {kernel.indices.narrowest(offset.substituteCoordinates(points.coordinates)),
          kernel.indices.allHold(points.guards)};
}

int Steps::vectorOf(const Memory &memory) const {
  return std::min(points.layout.shape().column, 16 / memory.elementBytes());
}

Values Steps::loadStates() const {
  return llvm::map_to_vector<4>(llvm::seq(op.getCarried()), [&](unsigned state) {
    Memory memory = Memory::operand(op, state);
    return kernel.gather(memory, points.layout, vectorOf(memory), {},
                         [&](ValueRange) { return locateState(); });
  });
}

void Steps::storeStates(ValueRange states) const {
  for (auto [state, frag] : llvm::enumerate(states)) {
    Memory memory = Memory::result(op, state);
    kernel.scatter(frag, memory, vectorOf(memory), {}, [&](ValueRange) { return locateState(); });
  }
}

Values Steps::loadInputs(const Dim &step) const {
  FragmentEmitter emitter = emitterAt(step, /*mayBeBeyond=*/true);
  return llvm::map_to_vector<4>(findInputs(op),
                                [&](graph::LoadOp load) { return emitter.load(load); });
}

Values Steps::take(const Dim &step, bool mayBeBeyond, ValueRange states, ValueRange inputs,
                   ValueRange sums) const {
  FragmentEmitter emitter = emitterAt(step, mayBeBeyond);
  for (auto [argument, frag] : llvm::zip_equal(op.getBody()->getArguments(), sums))
    emitter.bind(argument, frag);
  for (auto [load, frag] : llvm::zip_equal(findInputs(op), inputs))
    emitter.bind(load, frag);
  for (graph::LoadOp load : op.getBody()->getOps<graph::LoadOp>())
    if (load.getTensor() < op.getCarried())
      emitter.bind(load, states[load.getTensor()]);

  Values next(states);
  for (graph::StoreOp store : op.getBody()->getOps<graph::StoreOp>()) {
    unsigned state = store.getTensor();
    if (state >= op.getCarried()) {
      emitter.store(store);
      continue;
    }
    next[state] = emitter.evaluate(store.getValue(), Memory::result(op, state).elementType);
    if (mayBeBeyond)
      next[state] = kernel.map(points.layout, {next[state], states[state]}, [&](ValueRange x) {
        Value isReal = kernel.indices.isNonNegative(op.getSteps() - 1 - step);
        return arith::SelectOp::create(kernel, isReal, x[0], x[1]);
      });
  }
  return next;
}

extern const Schedule recurrence{
    .name = "recurrence",
    .tier = Tier::Generic,
    .handles = [](graph::OpKind op) { return isa<graph::RecurrenceOp>(op); },
    .propose =
        [](const Problem &problem) {
          return problem.op.getBody()->getNumArguments() ? proposeCells(problem)
                                                         : proposeScans(problem);
        },
    .bucketLimitsOf =
        [](const Problem &) { return BucketLimits{.mostKernels = 5, .largestSample = 1 << 22}; },
};

} // namespace warpsmith::schedules
