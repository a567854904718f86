// What the schedules' cost models have in common.

#pragma once

#include <cmath>
#include <initializer_list>
#include <source_location>

namespace warpsmith::schedules {

/// Gives the `fitted` constants other values. Only warpsmith-fit has one.
struct Refit {
  virtual double valueOf(double written, const std::source_location &place) = 0;
  static inline Refit *active = nullptr;

protected:
  ~Refit() = default;
};

/// Marks a positive literal that `warpsmith-fit --write` may replace.
inline double fitted(double value, std::source_location place = std::source_location::current()) {
  return Refit::active ? Refit::active->valueOf(value, place) : value;
}

/// Of a card's SMs. A cluster lies within one GPC, and those above two blocks leave some SMs of
/// each over.
inline constexpr double shareForLargeClusters = 0.91;

/// The geometric mean of `costOf` over some values of the sizes that have no buckets.
double meanOver(const auto &sizes, auto costOf) {
  double logSum = 0;
  for (const auto &each : sizes)
    logSum += std::log(costOf(each));
  return std::exp(logSum / sizes.size());
}

/// The slowest of `times` when one stands out, and somewhat more when they are close.
inline double slowest(std::initializer_list<double> times, double sharpness) {
  double sum = 0;
  for (double time : times)
    sum += std::pow(time, sharpness);
  return std::pow(sum, 1 / sharpness);
}

} // namespace warpsmith::schedules
