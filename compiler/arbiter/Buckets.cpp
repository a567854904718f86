#include "compiler/arbiter/Buckets.h"

using namespace llvm;
using namespace warpsmith::schedules;

namespace warpsmith::arbiter {

/// Beyond this, sizes differ so little that they are sampled sparsely, or not at all.
static constexpr int64_t largeSize = 1 << 15, hugeSize = 1 << 27;
/// The log of the cost of a candidate that cannot run a size.
static constexpr double illegal = 1e6;

static int64_t largestSampleOf(const Candidate &candidate) {
  return candidate.countsElements ? hugeSize : largeSize;
}

/// Cuts `range` at the sizes that `next` steps through. The multiples of `divisor` and the other
/// sizes get separate pieces.
static SmallVector<Sizes> cut(Interval range, int64_t divisor, int64_t largestSample,
                              function_ref<int64_t(int64_t)> next) {
  SmallVector<Sizes> pieces;
  for (bool multiples : {true, false}) {
    if (divisor == 1 && !multiples)
      break;
    int64_t first = range.lo;
    // Short rows differ as much as long ones do.
    auto after = [&](int64_t last) {
      return last >= largeSize                       ? 4 * last
             : last < 8 && largestSample > largeSize ? 2 * last
                                                     : next(last);
    };
    for (int64_t last = 1; last < std::min(range.hi, largestSample); last = after(last))
      if (last >= first)
        pieces.push_back({{std::exchange(first, last + 1), last}, divisor, multiples});
    pieces.push_back({{first, range.hi}, divisor, multiples});
  }
  return pieces;
}

/// Steps by half an octave, and from 1024 on by a quarter, since whole waves of tiles matter there.
static int64_t nextCoarse(int64_t size) {
  return size < 8 ? 8 : size + bit_floor(uint64_t(size)) / (size < 1024 ? 2 : 4);
}
/// Fine enough to see where one more wave of tiles begins.
static int64_t nextFine(int64_t size) { return std::min(nextCoarse(size), size + 64); }

static double logCost(const Candidate &candidate, const Sizes &sizes) {
  if (sizes.range.hi > candidate.longest || (candidate.multipleOf > 1 && !sizes.multiples))
    return illegal;
  int64_t size = std::min(sizes.range.hi, largestSampleOf(candidate));
  return std::log(candidate.cost(std::max({size, sizes.range.lo, int64_t(1)})));
}

/// Keeps the candidates that are near the best, or cannot run, at one of every few samples. Costing
/// thousands of candidates at every sample would take most of a warm compile.
static SmallVector<size_t, 0> screen(ArrayRef<const Candidate *> candidates,
                                     ArrayRef<Sizes> samples) {
  constexpr size_t fewCandidates = 256, stride = 4;
  constexpr double near = 0.3;
  if (candidates.size() <= fewCandidates)
    return to_vector<0>(seq(candidates.size()));
  std::vector<bool> passes(candidates.size());
  for (size_t back = 0; back < samples.size(); back += stride) {
    const Sizes &sizes = samples.drop_back(back).back();
    auto costs = map_to_vector<0>(candidates, [&](auto *each) { return logCost(*each, sizes); });
    double least = *min_element(costs);
    for (auto [index, cost] : enumerate(costs))
      if (cost < least + near || cost == illegal)
        passes[index] = true;
  }
  return filter_to_vector<0>(seq(candidates.size()), [&](size_t index) { return passes[index]; });
}

/// How far each candidate is behind the best at each sample. A user runs only a few sizes, so one
/// large loss counts for more than several small ones.
static std::vector<SmallVector<double, 0>> lossesOf(ArrayRef<const Candidate *> candidates,
                                                    ArrayRef<Sizes> samples) {
  constexpr double aversion = 30;
  std::vector<SmallVector<double, 0>> losses(candidates.size());
  for (const Sizes &sizes : samples) {
    auto costs = map_to_vector<0>(candidates, [&](auto *each) { return logCost(*each, sizes); });
    double least = *min_element(costs);
    for (auto [own, cost] : zip_equal(losses, costs))
      own.push_back(std::min((cost - least) * (1 + aversion * (cost - least)), illegal));
  }
  return losses;
}

/// The few candidates with the least mean loss over `samples`, when each sample takes the best of
/// them: added greedily, and then exchanged while that helps.
static SmallVector<size_t> chooseFew(ArrayRef<const Candidate *> candidates,
                                     ArrayRef<Sizes> samples) {
  // Another kernel must be worth its compile time.
  constexpr double worthwhileGain = 0.005;
  std::vector<SmallVector<double, 0>> losses = lossesOf(candidates, samples);

  SmallVector<size_t> chosen;
  // The best candidate for one slot of `chosen`, with the others fixed, and the resulting loss.
  auto bestAt = [&](size_t slot) {
    SmallVector<double> others(samples.size(), illegal);
    for (auto [index, candidate] : enumerate(chosen))
      for (size_t sample = 0; index != slot && sample < samples.size(); ++sample)
        others[sample] = std::min(others[sample], losses[candidate][sample]);
    std::pair<double, size_t> best{INFINITY, 0};
    for (auto [candidate, own] : enumerate(losses)) {
      double total = 0;
      for (auto [mine, theirs] : zip_equal(own, others))
        total += std::min(mine, theirs);
      best = std::min(best, {total / samples.size(), candidate});
    }
    return best;
  };

  double mean = INFINITY;
  while (chosen.size() < std::min(candidates.front()->countsElements ? maxRowBuckets : maxBuckets,
                                  samples.size())) {
    SmallVector<size_t> before = chosen;
    chosen.push_back(bestAt(chosen.size()).second);
    double improved = mean;
    for (size_t exchange = 0; exchange < 2 * chosen.size(); ++exchange)
      std::tie(improved, chosen[exchange % chosen.size()]) = bestAt(exchange % chosen.size());
    if (improved > mean - worthwhileGain)
      return before;
    mean = improved;
  }
  return chosen;
}

SmallVector<Bucket> chooseBuckets(ArrayRef<const Candidate *> candidates, Interval range) {
  if (candidates.empty())
    return {};
  int64_t divisor = 1;
  for (const Candidate *candidate : candidates)
    divisor = std::lcm(divisor, candidate->multipleOf);
  int64_t largestSample = largestSampleOf(*candidates.front());
  SmallVector<Sizes> samples = cut(range, divisor, largestSample, nextCoarse);
  SmallVector<size_t, 0> hopefuls = screen(candidates, samples);
  SmallVector<size_t> chosen = chooseFew(
      map_to_vector<0>(hopefuls, [&](size_t index) { return candidates[index]; }), samples);
  for (size_t &index : chosen)
    index = hopefuls[index];

  SmallVector<Bucket> buckets;
  for (const Sizes &sizes : cut(range, divisor, largestSample, nextFine)) {
    auto costOf = [&](size_t candidate) { return logCost(*candidates[candidate], sizes); };
    size_t best = *min_element(chosen, [&](size_t a, size_t b) { return costOf(a) < costOf(b); });
    if (costOf(best) == illegal)
      return {};
    auto *bucket = find_if(buckets, [&](const Bucket &other) { return other.candidate == best; });
    if (bucket == buckets.end())
      buckets.push_back({best, {sizes}});
    else if (Sizes &last = bucket->sizes.back();
             last.multiples == sizes.multiples && last.range.hi + 1 == sizes.range.lo)
      last.range.hi = sizes.range.hi;
    else
      bucket->sizes.push_back(sizes);
  }
  return buckets;
}

} // namespace warpsmith::arbiter
