// A recurrence without a product. Each thread takes one vector of the states through all steps,
// and loads the inputs of several steps at once.

#include "passes/schedules/parts/Columns.h"
#include "passes/schedules/parts/Roles.h"
#include "passes/schedules/recurrence/Steps.h"

using namespace mlir;

namespace warpsmith::schedules {

static constexpr int warps = 4, threads = warps * tile::warpSize;

static void build(KernelBuilder &kernel, graph::RecurrenceOp op, int vector, int together) {
  if (vector > 1)
    kernel.indices.assumed.addMultiple(op.getDomain().back(), vector);
  kernel.indices.usesReciprocals = true;
  Dims shape(op.getStateShape());
  shape.back() = floorDiv(kernel.indices.assumed.refine(shape.back()), vector);
  Roles{.warps = {warps, 1}}.launch(kernel, ceilDiv(product(shape), threads));
  Dim position = kernel.clusterIndex() * threads + Indices::row();
  Placement points{.layout = rowsOfThreads(warps, threads, vector),
                   .coordinates = {0},
                   .guards = {product(shape) - 1 - position}};
  points.coordinates.append(Indices::delinearize(position, shape));
  points.coordinates.back() *= vector;
  if (vector > 1)
    points.coordinates.back() += Indices::column();

  Steps steps(kernel, op, points);
  bool mayBeBeyond = op.getSteps().knownDivisor() % together != 0;
  auto takeSeveral = [&](const Dim &round, Values states) {
    auto inputs = llvm::map_to_vector(
        llvm::seq(together), [&](int step) { return steps.loadInputs(round * together + step); });
    for (auto [step, loaded] : llvm::enumerate(inputs))
      states = steps.take(round * together + step, mayBeBeyond, states, loaded);
    return states;
  };
  steps.storeStates(
      kernel.loop(0, ceilDiv(op.getSteps(), together), steps.loadStates(), takeSeveral));
}

std::vector<Candidate> proposeScans(const Problem &problem) {
  auto op = cast<graph::RecurrenceOp>(problem.op.getOperation());
  const RowsCosts &costs = problem.card.costs->rows;
  int widest = 16, inputs = Steps::findInputs(op).size();
  for (Value tensor : llvm::concat<Value>(op->getOperands(), op->getResults()))
    widest =
        std::min(widest, 16 / Memory{.elementType = graph::elementTypeOf(tensor)}.elementBytes());
  int bytes = (inputs + op.getNumResults() - op.getCarried()) * 16 / widest;
  double instructions = Steps::countInstructions(op), steps = problem.typical(op.getSteps());
  double rows = problem.typical(product(op.getStateShape().drop_back()));
  Dim length = op.getDomain().back();

  std::vector<Candidate> candidates;
  for (int vector = 1; vector <= widest; vector *= 2) {
    if (length.isConstant() && length.constantTerm() % vector)
      break;
    // Long bodies hide their own loads, and are not worth repeating.
    constexpr int mostInstructions = 1536, mostRegisters = 64;
    int most =
        std::min<int>(mostInstructions / (instructions * vector),
                      mostRegisters / std::max(inputs * std::max(4 * vector / widest, 1), 2));
    int together = std::clamp(most, 1, 32);
    if (op.getSteps().isConstant())
      together = std::ceil(steps / std::ceil(steps / together));
    auto cost = [=, &problem](int64_t size) {
      double points = rows * size,
             warpsPerSm = points / vector / tile::warpSize / problem.card.smCount;
      double perStep = 0.3 * instructions * vector + costs.perAccess * (inputs + 1) * 2;
      double cycles =
          std::max(std::ceil(steps / together) * costs.loadLatency + steps * perStep * costs.serial,
                   warpsPerSm * steps * perStep * costs.issue / 4);
      // Narrow accesses keep fewer bytes in flight.
      double memory = points * steps * bytes / problem.card.memoryBytesPerSecond *
                      (1 + 0.1 * std::log2(widest / vector));
      return (costs.launch + cycles) / problem.card.clockHz + memory;
    };
    candidates.push_back(
        {.name = fmt::format("recurrence-vector{}", vector),
         .cost = cost,
         .build = [=](KernelBuilder &kernel) { build(kernel, op, vector, together); },
         .multipleOf = length.knownDivisor() % vector ? vector : 1});
  }
  return candidates;
}

} // namespace warpsmith::schedules
