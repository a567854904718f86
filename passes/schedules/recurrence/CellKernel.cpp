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

constexpr int vector = CellPlan::vector;

/// What a thread takes from one step to the next.
struct Carried {
  Values states, inputs;

  auto fields() { return std::tie(states, inputs); }
};

class CellKernel {
public:
  CellKernel(KernelBuilder &kernel, graph::RecurrenceOp op, const CellPlan &plan)
      : kernel(kernel), op(op), plan(plan), weights(Memory::operand(op, op.getWeightsNumber())),
        f32(kernel.getF32Type()) {}

  void build(int blocksPerSm) {
    Dim samples = op.getStateShape().end()[-2];
    Dims grid(op.getStateShape().drop_back(2));
    grid.push_back(ceilDiv(samples, plan.samples()));
    Roles{.warps = {plan.warps(), 1}, .blocksPerSm = blocksPerSm}.launch(kernel, product(grid),
                                                                         plan.cluster);
    Dims place = Indices::delinearize(kernel.clusterIndex(), grid);
    for (auto [coordinate, extent] : llvm::zip_equal(place, grid))
      coordinate = kernel.indices.let(coordinate, extent);
    firstUnit = kernel.rank() * plan.units();
    matrix = linearize(ArrayRef(place).drop_back(), ArrayRef(grid).drop_back());
    state = kernel.allocArray(f32, 2 * plan.stateElements());
    parts = kernel.allocArray(f32, plan.partElements());

    Placement points{.layout = pointLayout(1), .coordinates = {0}};
    points.coordinates.append(place);
    Dim sample = points.coordinates.back() = place.back() * plan.samples() + pointSample;
    points.coordinates.push_back(firstUnit + pointUnit);
    for (const Dim &guard : {samples - 1 - sample, isRealUnit(), isPoint()})
      points.guards.push_back(guard);
    run(Steps(kernel, op, points));
  }

private:
  void run(const Steps &steps) {
    SmallVector<Values> kept;
    if (!plan.streams)
      kept = loadWeights(0, plan.depth());
    Carried first{steps.loadStates(), steps.loadInputs(0)};
    publish(first.states.front(), 0);
    meet();
    Value hasPoints = findWarpsWithPoints();
    Carried last = kernel.loop(0, op.getSteps(), first, [&](const Dim &step, Carried carried) {
      Dim copy = kernel.indices.let(mod(step, 2), 2);
      plan.streams ? multiplyStreaming(copy) : multiplyKept(kept, copy);
      kernel.sync(SyncScope::Group);
      auto finish = [&] {
        Values states =
            steps.take(step, /*mayBeBeyond=*/false, carried.states, carried.inputs, addParts());
        publish(states.front(), 1 - copy);
        return Carried{states, steps.loadInputs(step + 1)};
      };
      carried = hasPoints ? kernel.choose(hasPoints, finish, [&] { return carried; }) : finish();
      meet();
      return carried;
    });
    steps.storeStates(last.states);
  }

  void meet() { kernel.sync(plan.cluster > 1 ? SyncScope::Cluster : SyncScope::Group); }

  // The product, with a row of each fragment for each thread

  Layout threadLayout(int columns) const { return rowsOfThreads(plan.warps(), 1, columns); }

  /// Where a thread's elements from `first` on lie in a row of the state.
  Dim positionInRow(const Dim &first) const {
    int lanes = plan.interleavedParts();
    Dim own = first + Indices::column();
    return slowPart * lanes * plan.depth() + (floorDiv(own, vector) * lanes + fastPart) * vector +
           mod(own, vector);
  }

  /// For each of a thread's sums, a fragment for each of `count` weights.
  SmallVector<Values> loadWeights(const Dim &first, int count) {
    return llvm::map_to_vector(llvm::seq(plan.sumsPerThread()), [&](int sum) {
      Dim unit = firstUnit + threadUnit + sum / plan.gates, k = positionInRow(first);
      Dim row = (matrix * plan.gates + sum % plan.gates) * plan.width + unit;
      Value stored = kernel.gather(
          weights, threadLayout(count), std::gcd(plan.width, vector), {}, [&](ValueRange) {
            return Place{kernel.indices.narrowest(row * plan.width + k),
                         kernel.indices.allHold({plan.width - 1 - unit, plan.width - 1 - k})};
          });
      return splitColumns(kernel, kernel.map(layoutOf(stored), stored, [&](ValueRange x) {
        return widen(kernel, x[0], weights.elementType, f32);
      }));
    });
  }

  /// Adds the products of `loaded` with one sample's state, from `first` on.
  Values accumulate(Values sums, ArrayRef<Values> loaded, const Dim &first, const Dim &sample,
                    const Dim &copy) {
    Dim k = positionInRow(first), start = copy * plan.stateElements() + sample * plan.statePitch();
    Layout layout = threadLayout(loaded.front().size());
    Value row = plan.cluster == 1 ? kernel.gatherShared(state, layout, vector, start + k)
                                  : kernel.gatherShared(state, layout, vector,
                                                        start + mod(k, plan.units()),
                                                        floorDiv(k, plan.units()));
    for (auto [index, element] : llvm::enumerate(splitColumns(kernel, row)))
      for (auto [sum, own] : llvm::zip_equal(sums, loaded))
        sum = kernel.map(threadLayout(1), {element, own[index], sum}, [&](ValueRange x) {
          return math::FmaOp::create(kernel, x[0], x[1], x[2]);
        });
    return sums;
  }

  Dim sampleOfTeam(const Dim &number) const {
    return number * plan.teams + min(team, plan.teams - 1);
  }

  Values zeros(int count) { return Values(count, kernel.zeros(threadLayout(1))); }

  void storeParts(ValueRange sums, const Dim &sample) {
    Dim part = sample * plan.parts + slowPart * plan.interleavedParts() + fastPart;
    kernel.scatterShared(joinColumns(kernel, sums), parts, std::gcd(plan.sumsPerThread(), vector),
                         part * plan.partPitch() + threadUnit * plan.gates + Indices::column(),
                         plan.multiplyingThreads() - 1 - Indices::row());
  }

  void multiplyKept(ArrayRef<Values> kept, const Dim &copy) {
    kernel.loop(0, plan.samplesPerTeam, [&](const Dim &number) {
      Dim sample = sampleOfTeam(number);
      storeParts(accumulate(zeros(plan.sumsPerThread()), kept, 0, sample, copy), sample);
    });
  }

  void multiplyStreaming(const Dim &copy) {
    int count = plan.sumsPerThread();
    auto ofSample = [&](ValueRange all, int number) { return all.slice(number * count, count); };
    auto addVector = [&](const Dim &index, const Values &before) {
      SmallVector<Values> loaded = loadWeights(index * vector, vector);
      Values after;
      for (int number = 0; number < plan.samplesPerTeam; ++number)
        after.append(accumulate(ofSample(before, number), loaded, index * vector,
                                sampleOfTeam(number), copy));
      return after;
    };
    Values sums =
        kernel.loop(0, plan.depth() / vector, zeros(plan.samplesPerTeam * count), addVector);
    for (int number = 0; number < plan.samplesPerTeam; ++number)
      storeParts(ofSample(sums, number), sampleOfTeam(number));
  }

  // The body, with a row of each fragment for each point

  Layout pointLayout(int columns) const {
    return rowsOfThreads(plan.warps(), plan.points(), columns);
  }
  Dim isPoint() const { return plan.points() - 1 - Indices::row(); }
  Dim isRealUnit() const { return plan.width - 1 - firstUnit - pointUnit; }

  /// Null if all have some.
  Value findWarpsWithPoints() {
    if (plan.points() > (plan.warps() - 1) * warpSize)
      return {};
    return AnyOp::create(kernel, kernel.map(pointLayout(1), {}, [&](ValueRange) {
      return kernel.indices.isNonNegative(isPoint());
    }));
  }

  /// The sums of the gates, added pairwise.
  Values addParts() {
    Dim first = min(pointSample, plan.samples() - 1) * plan.parts * plan.partPitch() +
                pointUnit * plan.gates + Indices::column();
    Values terms;
    for (int part = 0; part < plan.parts; ++part) {
      terms.push_back(kernel.gatherShared(parts, pointLayout(plan.gates),
                                          std::gcd(plan.gates, vector),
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
    Type stored = Memory::operand(op, 0).elementType;
    Value factors = kernel.map(pointLayout(1), frag, [&](ValueRange x) -> Value {
      Value rounded = narrow(kernel, widen(kernel, x[0], stored, f32), weights.elementType);
      Value wide = widen(kernel, rounded, weights.elementType, f32);
      Value isReal = kernel.indices.allHold(isRealUnit());
      return isReal ? arith::SelectOp::create(kernel, isReal, wide, createF32(kernel, 0)) : wide;
    });
    kernel.scatterShared(factors, state, 1,
                         copy * plan.stateElements() + pointSample * plan.statePitch() + pointUnit,
                         isPoint());
  }

  KernelBuilder &kernel;
  graph::RecurrenceOp op;
  const CellPlan &plan;
  Memory weights;
  Type f32;
  Value state, parts;
  Dim firstUnit, matrix;

  Dims thread = Indices::delinearize(
      Indices::row(), {plan.teams, plan.parts / plan.interleavedParts(),
                       plan.units() / plan.unitsPerThread, plan.interleavedParts()});
  Dim team = thread[0], slowPart = thread[1], threadUnit = thread[2] * plan.unitsPerThread,
      fastPart = thread[3];
  Dim pointSample = floorDiv(Indices::row(), plan.units()),
      pointUnit = mod(Indices::row(), plan.units());
};

} // namespace

void buildCell(KernelBuilder &kernel, graph::RecurrenceOp op, const CellPlan &plan,
               int blocksPerSm) {
  CellKernel(kernel, op, plan).build(blocksPerSm);
}

} // namespace warpsmith::schedules
