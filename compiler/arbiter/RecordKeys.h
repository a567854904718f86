// Which tuning records speak of an op, and which of their results of a contender.

#pragma once

#include "compiler/arbiter/Contender.h"
#include "compiler/arbiter/Records.h"

namespace warpsmith::arbiter {

/// The same for two ops exactly when they compute the same thing from the same layouts.
std::string canonicalText(graph::OpKind op);

Key keyOf(const schedules::Problem &problem);

/// What a record must have for the contender, to speak of the kernel that it would build today.
std::string versionOf(const Contender &contender);

/// Those that were measured on this problem, at sizes that its ranges allow. Failing that, those of
/// the same product in another model.
llvm::SmallVector<const Record *> findRecords(llvm::ArrayRef<Record> records,
                                              const schedules::Problem &problem);

} // namespace warpsmith::arbiter
