// What the schedules' cost models have in common.

#pragma once

#include "arch-tables/Costs.h"

#include <cmath>
#include <initializer_list>

namespace warpsmith::schedules {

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
