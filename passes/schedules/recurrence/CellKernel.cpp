// The kernel of a recurrence with a product. Each block keeps its units of the multiplied state in
// shared memory, where the others read them. Two copies take turns, so that one barrier of the
// cluster is enough for a step.

#include "passes/schedules/parts/Columns.h"
#include "passes/schedules/parts/Roles.h"
#include "passes/schedules/recurrence/CellPlan.h"
#include "passes/schedules/recurrence/Steps.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {
namespace {

/// What a thread takes from one step to the next.
struct Carried {
  Values states, inputs;

  auto fields() { return std::tie(states, inputs); }
};

class CellKernel {
public:
  CellKernel(KernelBuilder &kernel, graph::RecurrenceOp op, const CellPlan &plan)
      : kernel(kernel), op(op), plan(plan),
        block{kernel, plan, Memory::operand(op, op.getWeightsNumber())}, f32(kernel.getF32Type()) {}

  void build(int blocksPerSm) {
    Dim samples = op.getStateShape().end()[-2];
    Dims grid(op.getStateShape().drop_back(2));
    grid.push_back(ceilDiv(samples, plan.samples()));
    Roles{.warps = {plan.warps(), 1}, .blocksPerSm = blocksPerSm}.launch(kernel, product(grid),
                                                                         plan.cluster);
    Dims place = Indices::delinearize(kernel.clusterIndex(), grid);
    for (auto [coordinate, extent] : llvm::zip_equal(place, grid))
      coordinate = kernel.indices.let(coordinate, extent);
    block.firstUnit = kernel.rank() * plan.units();
    block.matrix = linearize(ArrayRef(place).drop_back(), ArrayRef(grid).drop_back());
    block.state = kernel.allocArray(factorType(), 2 * plan.stateElements());
    if (plan.cluster > 1)
      block.rows = kernel.allocArray(factorType(), plan.collectedElements());
    block.parts = kernel.allocArray(f32, plan.partElements());

    Placement points{.layout = pointLayout(1), .coordinates = {0}};
    points.coordinates.append(place);
    Dim sample = points.coordinates.back() = place.back() * plan.samples() + pointSample;
    points.coordinates.push_back(block.firstUnit + pointUnit);
    for (const Dim &guard : {samples - 1 - sample, isRealUnit(), isPoint()})
      points.guards.push_back(guard);
    run(Steps(kernel, op, points));
  }

private:
  void run(const Steps &steps) {
    CellProduct multiply = plan.usesMma() ? prepareMma(block) : prepareMultiplyAdds(block);
    Carried first{steps.loadStates(), steps.loadInputs(0)};
    publish(first.states.front(), 0);
    meet();
    Value hasPoints = findWarpsWithRows(plan.points());
    Carried last = kernel.loop(0, op.getSteps(), first, [&](const Dim &step, Carried carried) {
      Dim copy = kernel.indices.let(mod(step, 2), 2);
      if (block.rows)
        collect(copy);
      multiply(copy);
      kernel.sync(SyncScope::Group);
      auto finish = [&] {
        // The work on several gates hides the next step's loads. A short body would wait for them.
        bool loadsEarly = plan.gates > 1;
        Values sums = addParts(), ahead = loadsEarly ? steps.loadInputs(step + 1) : Values();
        Values states =
            steps.take(step, /*mayBeBeyond=*/false, carried.states, carried.inputs, sums);
        publish(states.front(), 1 - copy);
        return Carried{states, loadsEarly ? ahead : steps.loadInputs(step + 1)};
      };
      carried = hasPoints ? kernel.choose(hasPoints, finish, [&] { return carried; }) : finish();
      meet();
      return carried;
    });
    steps.storeStates(last.states);
  }

  void meet() { kernel.sync(plan.cluster > 1 ? SyncScope::Cluster : SyncScope::Group); }

  /// Copies the samples' whole rows from the cluster's blocks.
  void collect(const Dim &copy) {
    int vector = plan.vector(), perRow = plan.parts * plan.depth() / vector;
    int count = plan.samples() * perRow;
    Dim own = min(Indices::row(), count - 1), sample = floorDiv(own, perRow);
    Dim k = mod(own, perRow) * vector + Indices::column();
    Dim place = copy * plan.stateElements() + sample * plan.statePitch() + mod(k, plan.units());
    Layout layout = rowsOfThreads(plan.warps(), count, vector);
    Value hasVectors = findWarpsWithRows(count);
    auto move = [&] {
      Value loaded =
          kernel.gatherShared(block.state, layout, vector, place, floorDiv(k, plan.units()));
      kernel.scatterShared(loaded, block.rows, vector, sample * plan.rowPitch() + k,
                           count - 1 - Indices::row());
    };
    hasVectors ? kernel.when(hasVectors, move) : move();
    kernel.sync(SyncScope::Group);
  }

  Type factorType() const { return plan.usesMma() ? block.weights.elementType : f32; }

  /// A row for each point.
  Layout pointLayout(int columns) const {
    return rowsOfThreads(plan.warps(), plan.points(), columns);
  }
  Dim isPoint() const { return plan.points() - 1 - Indices::row(); }
  Dim isRealUnit() const { return plan.width - 1 - block.firstUnit - pointUnit; }

  /// Whether a warp holds any of a fragment's first `count` rows. Null if all do, or if each has a
  /// scheduler to itself, since a branch computes its addresses again in each step.
  Value findWarpsWithRows(int count) {
    if (count > (plan.warps() - 1) * warpSize || plan.warps() <= warpsPerWarpgroup)
      return {};
    return AnyOp::create(kernel, kernel.map(rowsOfThreads(plan.warps(), 1, 1), {}, [&](ValueRange) {
      return kernel.indices.isNonNegative(count - 1 - Indices::row());
    }));
  }

  /// The sums of the gates, added pairwise.
  Values addParts() {
    Dim first = min(pointSample, plan.samples() - 1) * plan.parts * plan.partPitch() +
                pointUnit * plan.gates + Indices::column();
    Values terms;
    for (int part = 0; part < plan.parts; ++part) {
      terms.push_back(kernel.gatherShared(block.parts, pointLayout(plan.gates),
                                          std::gcd(plan.gates, 4),
                                          first + part * plan.partPitch()));
      for (int pairs = llvm::countr_one(unsigned(part)); pairs > 0; --pairs) {
        Value last = terms.pop_back_val();
        terms.back() = kernel.add(terms.back(), last);
      }
    }
    return splitColumns(kernel, terms.front());
  }

  /// Units beyond the width become zeros, whatever the body has made of them.
  void publish(Value frag, const Dim &copy) {
    Type stored = Memory::operand(op, 0).elementType, weights = block.weights.elementType;
    Value factors = kernel.map(pointLayout(1), frag, [&](ValueRange x) {
      Value wide = widen(kernel, x[0], stored, f32);
      if (Value isReal = kernel.indices.allHold(isRealUnit()))
        wide = arith::SelectOp::create(kernel, isReal, wide, createF32(kernel, 0));
      Value rounded = narrow(kernel, wide, weights);
      return plan.usesMma() ? rounded : widen(kernel, rounded, weights, f32);
    });
    kernel.scatterShared(factors, block.state, 1,
                         copy * plan.stateElements() + pointSample * plan.statePitch() + pointUnit,
                         isPoint());
  }

  KernelBuilder &kernel;
  graph::RecurrenceOp op;
  const CellPlan &plan;
  CellBlock block;
  Type f32;
  Dim pointSample = floorDiv(Indices::row(), plan.units()),
      pointUnit = mod(Indices::row(), plan.units());
};

} // namespace

Value CellBlock::loadWeights(const Layout &layout, int vector, const Dim &unit, const Dim &gate,
                             const Dim &k) const {
  Dim row = (matrix * plan.gates + gate) * plan.width + firstUnit + unit;
  return kernel.gather(weights, layout, std::gcd(plan.width, vector), {}, [&](ValueRange) {
    return Place{kernel.indices.narrowest(row * plan.width + k),
                 kernel.indices.allHold({plan.width - 1 - firstUnit - unit, plan.width - 1 - k})};
  });
}

Value CellBlock::loadState(const Layout &layout, const Dim &copy, const Dim &sample,
                           const Dim &k) const {
  int vector = std::gcd(plan.vector(), layout.runLength(Axis::Column));
  Dim start =
      rows ? sample * plan.rowPitch() : copy * plan.stateElements() + sample * plan.statePitch();
  return kernel.gatherShared(rows ? rows : state, layout, vector, start + k);
}

void buildCell(KernelBuilder &kernel, graph::RecurrenceOp op, const CellPlan &plan,
               int blocksPerSm) {
  CellKernel(kernel, op, plan).build(blocksPerSm);
}

} // namespace warpsmith::schedules
