// How tuning records change the choices that the cost model made.

#pragma once

#include "compiler/arbiter/Contender.h"
#include "compiler/arbiter/Records.h"

namespace warpsmith::arbiter {

/// A record, with the contenders that it timed.
struct Measurement {
  const Record *record;
  llvm::MapVector<const Contender *, double> seconds;
  /// Whether the op runs between others. It was timed without them.
  bool hasNeighbours = false;
  /// Whether it was measured on the same product in another model.
  bool isBorrowed = false;
};

/// Hands each measured bucket, or the part of it where that is expected to pay, to the fastest
/// contender still running. All other sizes stay as they are.
void applyMeasurements(llvm::SmallVectorImpl<Choice> &choices,
                       llvm::ArrayRef<Measurement> measurements, Interval range);

} // namespace warpsmith::arbiter
