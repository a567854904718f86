// Stockham's fast Fourier transform. A block has whole signals. In each pass a thread transforms a
// few evenly spaced elements, and the results reach the next pass through shared memory.

#include "passes/schedules/CostModel.h"
#include "passes/schedules/FragmentEmitter.h"
#include "passes/schedules/fourier/Butterflies.h"
#include "passes/schedules/parts/Columns.h"
#include "passes/schedules/parts/Roles.h"

#include <fmt/ranges.h>

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {
namespace {

using Radices = SmallVector<int, 4>;

struct FourierPlan {
  int length;
  /// How many elements a thread transforms together in each pass. The first is the largest.
  Radices radices;
  int signals, warps;

  int countGroups(int radix) const { return signals * length / radix; }
  /// A gap after each group of the first pass spreads its stores over the banks.
  Dim placeOf(const Dim &element) const {
    return radices.front() % 2 ? element : element + floorDiv(element, radices.front());
  }
  int arrayElements() const { return 2 * placeOf(signals * length).constantTerm(); }
  int countArrays() const { return std::min<int>(radices.size() - 1, 2); }
};

class FourierKernel {
public:
  FourierKernel(KernelBuilder &kernel, graph::FourierOp op, const FourierPlan &plan)
      : kernel(kernel), op(op), plan(plan), butterflies(kernel, op.getInverse()) {}

  void build() {
    Roles{.warps = {plan.warps, 1}}.launch(kernel, ceilDiv(op.getDomain().front(), plan.signals));
    firstSignal = kernel.clusterIndex() * plan.signals;
    Values arrays;
    while (std::ssize(arrays) < plan.countArrays())
      arrays.push_back(kernel.allocArray(kernel.getF32Type(), plan.arrayElements()));
    for (auto [pass, size] : llvm::enumerate(plan.radices)) {
      radix = size;
      ComplexFrags x = pass == 0 ? loadSignals() : load(arrays[(pass - 1) % 2]);
      if (pass > 0)
        butterflies.twiddle(x, mod(group(), done), done * radix);
      x = butterflies.transform(x);
      if (pass + 1 == plan.radices.size())
        return storeSpectra(x);
      store(x, arrays[pass % 2]);
      kernel.sync(SyncScope::Group);
      done *= radix;
    }
  }

private:
  // A fragment has a row for each group of the pass.
  Layout layout(int columns) const {
    return rowsOfThreads(plan.warps, plan.countGroups(radix), columns);
  }
  int spacing() const { return plan.length / radix; }
  Dim signal() const { return floorDiv(Indices::row(), spacing()); }
  Dim group() const { return mod(Indices::row(), spacing()); }
  Dim isGroup() const { return plan.countGroups(radix) - 1 - Indices::row(); }
  Dims isReal() const { return {isGroup(), op.getDomain().front() - 1 - firstSignal - signal()}; }

  ComplexFrag split(Value frag) const {
    Values parts = splitColumns(kernel, frag);
    return {parts.front(), parts.size() > 1 ? parts.back() : Value()};
  }
  Value join(ComplexFrag x) const {
    auto orZeros = [&](Value part) { return part ? part : kernel.zeros(layout(1)); };
    return joinColumns(kernel, {orZeros(x.real), orZeros(x.imaginary)});
  }

  ComplexFrags loadSignals() const {
    int parts = op.getParts();
    return llvm::map_to_vector<8>(llvm::seq(radix), [&](int i) {
      Dim element = (firstSignal + signal()) * plan.length + group() + i * spacing();
      return split(kernel.gather(Memory::operand(op, 0), layout(parts), parts, {}, [&](ValueRange) {
        return Place{kernel.indices.narrowest(element * parts), kernel.indices.allHold(isReal())};
      }));
    });
  }

  /// Threads without a group read the last signal.
  ComplexFrags load(Value array) const {
    Dim first = min(signal(), plan.signals - 1) * plan.length + group();
    return llvm::map_to_vector<8>(llvm::seq(radix), [&](int i) {
      Dim place = plan.placeOf(first + i * spacing());
      return split(kernel.gatherShared(array, layout(2), 2, 2 * place));
    });
  }

  /// Where a thread's result number `i` goes in its signal.
  Dim destination(int64_t i) const {
    return (floorDiv(group(), done) * radix + i) * done + mod(group(), done);
  }

  void store(ArrayRef<ComplexFrag> x, Value array) const {
    for (auto [i, element] : llvm::enumerate(x))
      kernel.scatterShared(join(element), array, 2,
                           2 * plan.placeOf(signal() * plan.length + destination(i)), isGroup());
  }

  void storeSpectra(ArrayRef<ComplexFrag> x) const {
    int64_t bins = op.getDomain().back().constantTerm() / 2;
    for (int i = 0; i * done < bins; ++i) {
      Dim bin = i * done + group();
      Placement placement{.layout = layout(2),
                          .coordinates = {firstSignal + signal(), 2 * bin + Indices::column()},
                          .rows = {.mayOverhang = false},
                          .columns = {.mayOverhang = false},
                          .guards = isReal()};
      if ((i + 1) * done > bins)
        placement.guards.push_back(bins - 1 - bin);
      FragmentEmitter emitter(kernel, *op.getBody(), placement);
      emitter.bind(op.getBody()->getArgument(0), join(x[i]));
      for (graph::StoreOp store : op.getBody()->getOps<graph::StoreOp>())
        emitter.store(store);
    }
  }

  KernelBuilder &kernel;
  mutable graph::FourierOp op;
  const FourierPlan &plan;
  Butterflies butterflies;
  Dim firstSignal;
  /// Of this pass, and the product of those before it.
  int radix = 1, done = 1;
};

/// The most even way to write `length` as `count` factors of up to `most`, or nothing.
std::optional<Radices> factorize(int length, int count, int most) {
  if (count == 1)
    return length > 1 && length <= most ? std::optional(Radices{length}) : std::nullopt;
  for (int first = 2; first <= most; ++first)
    if (auto rest = length % first ? std::nullopt : factorize(length / first, count - 1, first)) {
      rest->insert(rest->begin(), first);
      return rest;
    }
  return std::nullopt;
}

double estimateSeconds(const Problem &problem, const FourierPlan &plan, int64_t signals) {
  auto op = cast<graph::FourierOp>(problem.op.getOperation());
  const Card &card = problem.card;
  const RowsCosts &costs = card.costs->rows;
  constexpr double schedulers = 4, perGroup = 30, perElement = 10, perLevel = 4, sectorBytes = 32;
  double perThread = 0, passes = plan.radices.size();
  for (int radix : plan.radices)
    perThread += llvm::divideCeil(plan.countGroups(radix), plan.warps * warpSize) *
                 (perGroup + radix * (perElement + perLevel * std::log2(radix)));
  double blocksPerSm = std::ceil(std::ceil(double(signals) / plan.signals) / card.smCount);
  double issue = std::ceil(blocksPerSm * plan.warps / schedulers) * perThread * costs.issue;
  double latency = costs.loadLatency + perThread * costs.serial + (passes - 1) * costs.barrier / 2;
  // Neighbouring lanes reach neighbouring elements only within a signal.
  double run = 8.0 * plan.length / plan.radices.front();
  double bytes =
      4.0 * signals * (plan.length * op.getParts() + op.getDomain().back().constantTerm());
  double memory = bytes / card.memoryBytesPerSecond * card.clockHz * (1 + sectorBytes / run / 2);
  return (costs.launch + blocksPerSm * costs.newBlock / 4 + latency +
          slowest({issue, memory}, costs.sharpness)) /
         card.clockHz;
}

std::vector<Candidate> propose(const Problem &problem) {
  constexpr int largestRadix = 20, mostPasses = 12, mostWarps = 16;
  auto op = cast<graph::FourierOp>(problem.op.getOperation());
  int length = op.getLength(), proposed = 0;
  std::vector<Candidate> candidates;
  // The fewest passes that will do, and then one more.
  for (int passes = 1; passes <= mostPasses && proposed < 2; ++passes) {
    std::optional<Radices> radices = factorize(length, passes, largestRadix);
    proposed += radices.has_value();
    for (int threads = 64, last = 0; radices && threads <= 256; threads *= 2) {
      int perSignal = length / radices->front(), signals = std::max(threads / perSignal, 1);
      int warps = std::min<int>(llvm::divideCeil(signals * perSignal, warpSize), mostWarps);
      FourierPlan plan{length, *radices, signals, warps};
      if (std::exchange(last, signals) != signals)
        candidates.push_back(
            {.name = fmt::format("fourier-{}-signals{}", fmt::join(*radices, "x"), signals),
             .cost = [=, &problem](int64_t count) { return estimateSeconds(problem, plan, count); },
             .build = [=](KernelBuilder &kernel) { FourierKernel(kernel, op, plan).build(); }});
    }
  }
  return candidates;
}

} // namespace

extern const Schedule fourier{
    .name = "fourier",
    .tier = Tier::Generic,
    .handles = [](graph::OpKind op) { return isa<graph::FourierOp>(op); },
    .propose = propose,
    .bucketLimitsOf = [](const Problem &) { return BucketLimits{.mostKernels = 3}; },
};

} // namespace warpsmith::schedules
