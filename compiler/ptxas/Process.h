// Runs another program to its end. Safe to call from several threads.

#pragma once

#include <string>
#include <vector>

namespace warpsmith::ptxas {

struct ProcessResult {
  int exitStatus = 0;
  /// Standard output and standard error, interleaved.
  std::string output;
};

/// `arguments[0]` is a path, or a name on PATH. Refuses if it cannot start or dies of a signal.
ProcessResult runProcess(std::vector<std::string> arguments);

} // namespace warpsmith::ptxas
