// Matches tuning records to ops, and their results to contenders.

#pragma once

#include "compiler/arbiter/Contender.h"
#include "compiler/arbiter/Records.h"

namespace warpsmith::arbiter {

/// The same for two ops exactly when they compute the same thing from the same layouts.
std::string canonicalText(graph::OpKind op);

Key keyOf(const schedules::Problem &problem);

/// The version that a result must have to be valid for the contender's present kernel.
std::string versionOf(const Contender &contender);

/// The records of this problem at sizes within its ranges. If there are none, those of the same
/// product in another model.
llvm::SmallVector<const Record *> findRecords(llvm::ArrayRef<Record> records,
                                              const schedules::Problem &problem);

} // namespace warpsmith::arbiter
