// Measures how informative a reference result is, since comparing NaNs with NaNs would pass any
// kernel. Also lists the input ranges to try when signed values of about 1 give too little.

#pragma once

#include "dialects/graph/evaluate/Array.h"

namespace warpsmith::trial {

/// The share of its elements that are finite in `type`. Nearly 0 if they are all the same, and 0 if
/// there are none.
double substanceOf(const graph::Array &reference, mlir::Type type);

/// With this much, no other input range is tried.
inline constexpr double enoughSubstance = 0.9;

struct Spread {
  double low, high;

  double at(double share) const { return low + share * (high - low); }
};

/// The default range comes first. The others cover the domain of every operator, and suit steep
/// functions and thresholds.
inline constexpr std::optional<Spread> spreadsToTry[] = {
    std::nullopt,        Spread{0.05, 0.95},   Spread{1.05, 3}, Spread{-0.02, 0.02},
    Spread{0.001, 0.02}, Spread{-0.95, -0.05}, Spread{10, 200}};

} // namespace warpsmith::trial
