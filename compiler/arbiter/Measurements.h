// How tuning records change the choices that the cost model made.

#pragma once

#include "compiler/arbiter/Contender.h"
#include "compiler/arbiter/Records.h"

namespace warpsmith::arbiter {

/// A record, with the contenders that it timed.
struct Measurement {
  const Record *record;
  llvm::MapVector<const Contender *, double> seconds;
  /// Whether the model has other ops. The measurement was made without them.
  bool hasNeighbours = false;
  /// Whether it was measured on the same product in another model.
  bool isBorrowed = false;
};

/// Gives each measured bucket to its fastest remaining contender, at the sizes where that is
/// expected to be faster. All other sizes keep their winners.
void applyMeasurements(llvm::SmallVectorImpl<Choice> &choices,
                       llvm::ArrayRef<Measurement> measurements, Interval range);

} // namespace warpsmith::arbiter
