#include "compiler/arbiter/Buckets.h"

#include <numeric>

using namespace llvm;
using namespace warpsmith::schedules;

namespace warpsmith::arbiter {

/// The log of the cost of a candidate that cannot run a size.
static constexpr double illegal = 1e6;

namespace {
/// Some sizes, and the one that is costed for them.
struct Sample : Sizes {
  int64_t size;

  bool hasMembers() const { return !multiples || range.hi / divisor * divisor >= range.lo; }
  bool hasWork() const { return hasMembers() && (!regime || range.lo <= regime->longest); }
};
} // namespace

/// Cuts `range` at the sizes that `next` steps through. Each regime gets separate pieces, and so do
/// the multiples of `divisor`.
static SmallVector<Sample, 0> cut(Interval range, int64_t divisor, const BucketLimits &limits,
                                  ArrayRef<Regime> regimes, int64_t (*next)(int64_t, int)) {
  auto after = [&](int64_t last) {
    if (last >= limits.sparseSizes)
      return 4 * last;
    return last < limits.singleSizes ? last + 1 : next(last, limits.fineness);
  };
  SmallVector<Interval> parts;
  int64_t first = range.lo;
  for (int64_t last = 1; last < std::min(range.hi, limits.largestSample); last = after(last))
    if (last >= first)
      parts.push_back({std::exchange(first, last + 1), last});
  parts.push_back({first, range.hi});

  SmallVector<Sample, 0> pieces;
  for (size_t place = 0; place < std::max<size_t>(regimes.size(), 1); ++place)
    for (bool multiples : {true, false})
      for (Interval part : multiples || divisor > 1 ? ArrayRef(parts) : ArrayRef<Interval>())
        pieces.push_back(
            {{{part, divisor, multiples}, regimes.empty() ? nullptr : &regimes[place]},
             std::max({std::min(part.hi, limits.largestSample), part.lo, int64_t(1)})});
  return pieces;
}

/// Steps by half an octave, and from 1024 on by a quarter, since whole waves of tiles matter there.
/// A `fineness` divides the steps, down to 16, which is how the sizes of tiles differ.
static int64_t nextCoarse(int64_t size, int fineness) {
  int64_t octave = bit_floor(uint64_t(size)), step = octave / (size < 1024 ? 2 : 4);
  return size < 8 ? 8 : size + std::min(step, std::max<int64_t>(octave / 2 / fineness, 16));
}
/// Fine enough to see where one more wave of tiles begins.
static int64_t nextFine(int64_t size, int fineness) {
  return std::min(nextCoarse(size, fineness),
                  size + (size < 1 << 15 ? 64 : int64_t(bit_floor(uint64_t(size))) / 64));
}

static double logCost(const Candidate &candidate, const Sample &sizes) {
  if (sizes.range.lo < candidate.shortest || sizes.range.hi > candidate.longest ||
      (candidate.multipleOf > 1 && !sizes.multiples))
    return illegal;
  return std::min(std::log(candidate.costAt(sizes.size, sizes.regime)), illegal);
}

/// Keeps the candidates that are near the best, or cannot run, at one of every few samples. Costing
/// thousands of candidates at every sample would take most of a warm compile.
static SmallVector<size_t, 0> screen(ArrayRef<const Candidate *> candidates,
                                     ArrayRef<Sample> samples) {
  constexpr size_t fewCandidates = 256, stride = 4;
  constexpr double near = 0.3;
  if (candidates.size() <= fewCandidates)
    return to_vector<0>(seq(candidates.size()));
  std::vector<bool> passes(candidates.size());
  for (size_t back = 0; back < samples.size(); back += stride) {
    const Sample &sizes = samples.drop_back(back).back();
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
                                                    ArrayRef<Sample> samples) {
  constexpr double aversion = 30;
  std::vector<SmallVector<double, 0>> losses(candidates.size());
  SmallVector<double, 0> best(samples.size(), illegal);
  for (auto [own, candidate] : zip_equal(losses, candidates))
    for (auto [least, sizes] : zip_equal(best, samples))
      least = std::min(least, own.emplace_back(logCost(*candidate, sizes)));
  for (MutableArrayRef<double> own : losses)
    for (auto [cost, least] : zip_equal(own, best))
      cost = std::min((cost - least) * (1 + aversion * (cost - least)), illegal);
  return losses;
}

/// The few candidates with the least mean loss over `samples`, when each sample takes the best of
/// them: added greedily, and then exchanged while that helps.
static SmallVector<size_t> chooseFew(ArrayRef<const Candidate *> candidates,
                                     ArrayRef<Sample> samples, const BucketLimits &limits) {
  // Another kernel must be worth its compile time.
  const double worthwhileGain = 0.005 / limits.fineness;
  std::vector<SmallVector<double, 0>> losses = lossesOf(candidates, samples);
  // Among so many samples, each candidate of any use is nearly the best at one.
  constexpr size_t manySamples = 128;
  constexpr double nearlyBest = 0.1;
  auto hopefuls = filter_to_vector<0>(seq(losses.size()), [&](size_t candidate) {
    return samples.size() < manySamples || *min_element(losses[candidate]) < nearlyBest;
  });

  SmallVector<size_t> chosen;
  // The best candidate for one slot of `chosen`, with the others fixed, and the resulting loss.
  auto bestAt = [&](size_t slot) {
    SmallVector<double> others(samples.size(), illegal);
    for (auto [index, candidate] : enumerate(chosen))
      for (size_t sample = 0; index != slot && sample < samples.size(); ++sample)
        others[sample] = std::min(others[sample], losses[candidate][sample]);
    std::pair<double, size_t> best{INFINITY, 0};
    for (size_t candidate : hopefuls) {
      ArrayRef own = losses[candidate];
      double total = std::transform_reduce(own.begin(), own.end(), others.begin(), 0.0, std::plus(),
                                           [](double a, double b) { return std::min(a, b); });
      best = std::min(best, {total / samples.size(), candidate});
    }
    return best;
  };

  double mean = INFINITY;
  while (chosen.size() < std::min(limits.mostKernels, samples.size())) {
    SmallVector<size_t> before = chosen;
    chosen.push_back(bestAt(chosen.size()).second);
    double improved = mean;
    for (size_t exchange = 0, kept = 0; exchange < 2 * chosen.size() && kept < chosen.size();
         ++exchange) {
      size_t slot = exchange % chosen.size(), holder = chosen[slot];
      std::tie(improved, chosen[slot]) = bestAt(slot);
      kept = chosen[slot] == holder ? kept + 1 : 0;
    }
    if (improved > mean - worthwhileGain)
      return before;
    mean = improved;
  }
  return chosen;
}

SmallVector<Bucket> chooseBuckets(ArrayRef<const Candidate *> candidates, Interval range,
                                  const BucketLimits &limits, ArrayRef<Regime> regimes) {
  if (candidates.empty())
    return {};
  int64_t divisor = 1;
  for (const Candidate *candidate : candidates)
    divisor = std::lcm(divisor, candidate->multipleOf);
  SmallVector<Sample, 0> samples = cut(range, divisor, limits, regimes, nextCoarse);
  llvm::erase_if(samples, std::not_fn(&Sample::hasWork));
  // In regimes, nearly every candidate is illegal somewhere, and would pass.
  SmallVector<size_t, 0> hopefuls =
      regimes.empty() ? screen(candidates, samples) : to_vector<0>(seq(candidates.size()));
  SmallVector<size_t> chosen = chooseFew(
      map_to_vector<0>(hopefuls, [&](size_t index) { return candidates[index]; }), samples, limits);
  for (size_t &index : chosen)
    index = hopefuls[index];

  SmallVector<Bucket> buckets;
  int64_t first = range.lo;
  for (const Sample &sizes : cut(range, divisor, limits, regimes, nextFine)) {
    // A piece that holds no size joins the next one, or the last.
    first = std::min(first, sizes.range.lo);
    if (!sizes.hasMembers())
      continue;
    Sizes joined = sizes;
    if (sizes.multiples && sizes.range.hi / divisor == range.hi / divisor)
      joined.range.hi = range.hi;
    joined.range.lo = std::exchange(first, std::min(sizes.range.hi, INT64_MAX - 1) + 1);
    auto costOf = [&](size_t candidate) { return logCost(*candidates[candidate], sizes); };
    size_t best = *min_element(chosen, [&](size_t a, size_t b) { return costOf(a) < costOf(b); });
    if (costOf(best) == illegal)
      return {};
    auto *bucket = find_if(buckets, [&](const Bucket &other) { return other.candidate == best; });
    if (bucket == buckets.end())
      bucket = &buckets.emplace_back(best);
    if (!bucket->sizes.empty() && bucket->sizes.back().isFollowedBy(joined))
      bucket->sizes.back().range.hi = joined.range.hi;
    else
      bucket->sizes.push_back(joined);
  }
  return buckets;
}

} // namespace warpsmith::arbiter
