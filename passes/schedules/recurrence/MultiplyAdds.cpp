// A recurrence's product by plain multiply-adds. A fragment has a row for each thread.

#include "passes/schedules/ScalarCode.h"
#include "passes/schedules/parts/Columns.h"
#include "passes/schedules/recurrence/CellPlan.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {
namespace {

class MultiplyAdds {
public:
  explicit MultiplyAdds(const CellBlock &block)
      : block(block), kernel(block.kernel), plan(block.plan) {
    if (!plan.streams())
      kept = loadWeights(0, plan.depth());
  }

  void operator()(const Dim &copy) const {
    if (plan.streams())
      return stream(copy);
    kernel.loop(0, plan.samplesPerTeam, [&](const Dim &number) {
      Dim sample = sampleOfTeam(number);
      storeParts(accumulate(zeros(plan.sumsPerThread()), kept, 0, sample, copy), sample);
    });
  }

private:
  Layout layout(int columns) const { return rowsOfThreads(plan.warps(), 1, columns); }
  Values zeros(int count) const { return Values(count, kernel.zeros(layout(1))); }

  /// Threads beyond the last team repeat its work, and store nothing.
  Dim sampleOfTeam(const Dim &number) const {
    return number * plan.teams + min(team, plan.teams - 1);
  }

  /// Where a thread's elements from `first` on lie in a row of the state.
  Dim positionInRow(const Dim &first) const {
    int lanes = plan.interleavedParts();
    Dim own = first + Indices::column();
    return slowPart * lanes * plan.depth() + (floorDiv(own, vector) * lanes + fastPart) * vector +
           mod(own, vector);
  }

  /// For each of a thread's sums, a fragment for each of `count` weights.
  SmallVector<Values> loadWeights(const Dim &first, int count) const {
    return llvm::map_to_vector(llvm::seq(plan.sumsPerThread()), [&](int sum) {
      Value stored = block.loadWeights(layout(count), vector, unit + sum / plan.gates,
                                       sum % plan.gates, positionInRow(first));
      return splitColumns(kernel, kernel.map(layout(count), stored, [&](ValueRange x) {
        return widen(kernel, x[0], block.weights.elementType, kernel.getF32Type());
      }));
    });
  }

  /// Adds the products of `loaded` with one sample's state, from `first` on.
  Values accumulate(Values sums, ArrayRef<Values> loaded, const Dim &first, const Dim &sample,
                    const Dim &copy) const {
    Value row = block.loadState(layout(loaded.front().size()), copy, sample, positionInRow(first));
    for (auto [index, element] : llvm::enumerate(splitColumns(kernel, row)))
      for (auto [sum, own] : llvm::zip_equal(sums, loaded))
        sum = kernel.map(layout(1), {element, own[index], sum}, [&](ValueRange x) {
          return math::FmaOp::create(kernel, x[0], x[1], x[2]);
        });
    return sums;
  }

  void storeParts(ValueRange sums, const Dim &sample) const {
    Dim part = sample * plan.parts + slowPart * plan.interleavedParts() + fastPart;
    kernel.scatterShared(joinColumns(kernel, sums), block.parts,
                         std::gcd(plan.sumsPerThread(), vector),
                         part * plan.partPitch() + unit * plan.gates + Indices::column(),
                         plan.multiplyingThreads() - 1 - Indices::row());
  }

  void stream(const Dim &copy) const {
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

  const CellBlock &block;
  KernelBuilder &kernel;
  const CellPlan &plan;
  int vector = plan.vector();
  Dims thread = Indices::delinearize(Indices::row(),
                                     {plan.teams, plan.parts / plan.interleavedParts(),
                                      plan.units() / plan.unitsPerThread, plan.interleavedParts()});
  Dim team = thread[0], slowPart = thread[1], unit = thread[2] * plan.unitsPerThread,
      fastPart = thread[3];
  SmallVector<Values> kept;
};

} // namespace

CellProduct prepareMultiplyAdds(const CellBlock &block) { return MultiplyAdds(block); }

} // namespace warpsmith::schedules
