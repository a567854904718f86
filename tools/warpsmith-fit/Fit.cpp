// The fit works on the logarithms of times and constants. Estimating is slow, so each round
// linearises the estimates in the constants, and takes small gradient steps on that approximation.

#include "tools/warpsmith-fit/Fit.h"

#include <numeric>

using namespace llvm;

namespace warpsmith::fit {

using Vector = std::vector<double>;

const Timing &Race::pick() const {
  return *std::ranges::min_element(timings, {},
                                   [&](const Timing &each) { return each.candidate->cost(size); });
}

static Vector estimateAll(ArrayRef<Race> races) {
  Vector estimates;
  for (const Race &race : races)
    for (const Timing &timing : race.timings)
      estimates.push_back(std::log(timing.candidate->cost(race.size)));
  return estimates;
}

/// Adds the gradient of the time lost by wrong picks. A softmax of width `tie` stands in for the
/// pick, to make that loss differentiable.
static void addForPicks(const Race &race, ArrayRef<double> estimates, double tie,
                        MutableArrayRef<double> slope) {
  double least = *min_element(estimates), total = 0, expected = 0;
  Vector chances, times;
  for (auto [estimate, timing] : zip_equal(estimates, race.timings)) {
    chances.push_back(std::exp((least - estimate) / tie));
    times.push_back(std::log(timing.seconds));
    total += chances.back();
    expected += chances.back() * times.back();
  }
  for (auto [own, chance, time] : zip_equal(slope, chances, times))
    own += chance / total * (expected / total - time) / tie;
}

/// Adds the gradient of the mean error, which keeps estimates accurate for candidates that were not
/// timed. Slow candidates count for less, and so does the error that a whole race has in common.
static void addForErrors(const Race &race, ArrayRef<double> estimates,
                         MutableArrayRef<double> slope) {
  constexpr double importance = 2, forgiven = 0.7, noise = 0.02;
  Vector weights, errors;
  for (auto [estimate, timing] : zip_equal(estimates, race.timings)) {
    weights.push_back(std::pow(race.timings.front().seconds / timing.seconds, 2));
    errors.push_back(estimate - std::log(timing.seconds));
  }
  double total = sum_of(weights), pull = 0;
  double common = std::inner_product(weights.begin(), weights.end(), errors.begin(), 0.0) / total;
  for (auto [own, weight, error] : zip_equal(slope, weights, errors)) {
    double rest = error - forgiven * common;
    double share = importance * weight / total * rest / std::hypot(rest, noise);
    own += share;
    pull += share;
  }
  for (auto [own, weight] : zip_equal(slope, weights))
    own -= forgiven * pull * weight / total;
}

/// The gradient of the objective with respect to each estimate.
static Vector slopeAt(ArrayRef<Race> races, ArrayRef<double> estimates) {
  Vector slope(estimates.size());
  size_t first = 0;
  for (const Race &race : races) {
    size_t count = race.timings.size();
    ArrayRef<double> own = estimates.slice(first, count);
    MutableArrayRef<double> into = MutableArrayRef(slope).slice(first, count);
    // The wider softmax still has a gradient where a wrong pick leads by far.
    for (double tie : {0.008, 0.035})
      addForPicks(race, own, tie, into);
    addForErrors(race, own, into);
    first += count;
  }
  return slope;
}

static void descend(MutableArrayRef<Constant> constants, ArrayRef<Race> races, double restraint,
                    double reach) {
  constexpr double nudge = 1e-3, memory = 0.9;
  constexpr int steps = 60;
  Vector estimates = estimateAll(races);
  std::vector<Vector> effects;
  for (Constant &constant : constants) {
    constant.move(nudge);
    Vector &effect = effects.emplace_back(estimateAll(races));
    constant.move(-nudge);
    for (auto [own, before] : zip_equal(effect, estimates))
      own = (own - before) / nudge;
  }

  // RMSprop, as the constants differ in weight by orders of magnitude.
  Vector squares(effects.size());
  for (int step = 0; step < steps; ++step) {
    Vector slope = slopeAt(races, estimates);
    for (auto [constant, effect, square] : zip_equal(constants, effects, squares)) {
      double gradient = std::inner_product(slope.begin(), slope.end(), effect.begin(), 0.0) +
                        restraint * constant.shift;
      square = std::lerp(gradient * gradient, square, step == 0 ? 0 : memory);
      double move = square > 0 ? -reach / steps * gradient / std::sqrt(square) : 0;
      constant.move(move);
      for (auto [estimate, own] : zip_equal(estimates, effect))
        estimate += move * own;
    }
  }
}

void improve(MutableArrayRef<Constant> constants, ArrayRef<Race> races, double restraint) {
  for (double reach : {0.5, 0.5, 0.5, 0.4, 0.3, 0.2, 0.1, 0.05})
    descend(constants, races, restraint, reach);
}

} // namespace warpsmith::fit
