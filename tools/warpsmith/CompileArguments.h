// The options that every command which compiles a model takes.

#pragma once

#include "compiler/pipeline/Compilation.h"
#include "tools/warpsmith/Command.h"

namespace warpsmith::cli {

struct CompileArguments {
  /// Declares the three groups below.
  void declare(Command command);
  void declareProblem(Command command);
  /// Those that steer the choice of kernels.
  void declareChoice(Command command);
  void declareToolkit(Command command);
  /// Notes go to standard error, and so does progress if that is a terminal. Refuses a ptxas that
  /// miscompiles for one of `targets`, unless --ptxas named it.
  CompileOptions options(std::vector<const Target *> targets) const;
  /// What no output may replace: the files that these options name, and those of models read so
  /// far.
  std::vector<std::filesystem::path> inputFiles() const;

  std::vector<std::string> dims, forces, candidates, keeps;
  std::string precision, quantize, card, tuning, ptxas;
};

} // namespace warpsmith::cli
