// The options that every command which compiles a model takes.

#pragma once

#include "compiler/pipeline/Compilation.h"
#include "tools/warpsmith/Command.h"

namespace warpsmith::cli {

struct CompileArguments {
  void declare(Command command);
  /// Leaves out those that steer the choice of kernels.
  void declareProblem(Command command);
  /// Notes go to standard error, and so does progress if that is a terminal.
  CompileOptions options(std::vector<const Target *> targets) const;

  std::vector<std::string> dims, forces, candidates;
  std::string precision, quantize, card, tuning;
};

} // namespace warpsmith::cli
