// Runs the tuner in a process of its own. A kernel that faults spoils its CUDA context for good,
// and one that hangs can only be stopped with its process, so the tuner is then started again.

#pragma once

#include <functional>
#include <map>
#include <string>

namespace warpsmith::tuning {

/// The supervised process's side.
class Watch {
public:
  /// Runs `work`. If the process dies or `seconds` pass, the fault is recorded against `suspect`.
  void guard(const std::string &suspect, double seconds, const std::function<void()> &work);
  /// Within `guard`: records the fault against the suspect, and restarts the process.
  [[noreturn]] void abandon(const std::string &cause);

  /// The faults that ended earlier processes, by suspect.
  std::map<std::string, std::string> faults;

private:
  friend void supervise(const std::function<void(Watch &)> &work);
  struct Shared;
  Shared *shared = nullptr;
};

/// Calls `work` in a child process, and again after each fault. The child's refusal is thrown here.
/// The caller must have neither busy threads nor the driver open.
void supervise(const std::function<void(Watch &)> &work);

} // namespace warpsmith::tuning
