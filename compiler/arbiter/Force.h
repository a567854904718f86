// `--force [OP=]CANDIDATE`: the user's own choice of schedule.

#pragma once

#include "passes/schedules/Schedule.h"

namespace warpsmith::arbiter {

struct Force {
  explicit Force(llvm::StringRef text);

  /// Whether OP names the op's kind or one of its source nodes. With no OP, whether a schedule that
  /// it names handles such ops.
  bool appliesTo(graph::OpKind op) const;
  /// Whether its first word is this schedule's name or tier.
  bool names(const schedules::Schedule &schedule) const;
  /// Whether the candidate's name has all its other words.
  bool admits(const schedules::Candidate &candidate) const;

  std::string text, op;
  llvm::SmallVector<std::string> words;
};

} // namespace warpsmith::arbiter
