// Tuning records in the arbiter's terms: which speak of an op, and how they change its choices.

#pragma once

#include "compiler/arbiter/Contender.h"
#include "compiler/tuning/Records.h"

namespace warpsmith::arbiter {

/// The same for two ops exactly when they compute the same thing from the same layouts.
std::string canonicalText(graph::OpKind op);

tuning::Key keyOf(const schedules::Problem &problem);

/// What a record must have for the contender, to speak of the kernel that it would build today.
std::string versionOf(const Contender &contender);

/// A record, with the contenders that it timed.
struct Measurement {
  const tuning::Record *record;
  llvm::MapVector<const Contender *, double> seconds;
  /// Whether the op runs between others. It was timed without them.
  bool hasNeighbours = false;
  /// Whether it was measured on the same product in another model.
  bool isBorrowed = false;
};

/// Those that were measured on this problem, at sizes that its ranges allow. Failing that, those of
/// the same product in another model.
llvm::SmallVector<const tuning::Record *> findRecords(llvm::ArrayRef<tuning::Record> records,
                                                      const schedules::Problem &problem);

/// Hands each measured bucket, or the part of it where that is expected to pay, to the fastest
/// contender still running. All other sizes stay as they are.
void applyMeasurements(llvm::SmallVectorImpl<Choice> &choices,
                       llvm::ArrayRef<Measurement> measurements, Interval range);

} // namespace warpsmith::arbiter
