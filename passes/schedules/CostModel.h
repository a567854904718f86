// What the schedules' cost models have in common.

#pragma once

#include <cmath>
#include <initializer_list>

namespace warpsmith::schedules {

/// Of a card's SMs. A cluster lies within one GPC, and those above two blocks leave some SMs of
/// each over.
inline constexpr double shareForLargeClusters = 0.91;

/// The slowest of `times` when one stands out, and somewhat more when they are close.
inline double slowest(std::initializer_list<double> times, double sharpness) {
  double sum = 0;
  for (double time : times)
    sum += std::pow(time, sharpness);
  return std::pow(sum, 1 / sharpness);
}

} // namespace warpsmith::schedules
