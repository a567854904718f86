// Carries out a launch plan: its launches in order, its loops, and its reads of device values.

#pragma once

#include "runtime/CommandList.h"

namespace warpsmith::runtime {

class Run {
public:
  /// `wait` returns when the stream is idle. `replays` may be null.
  Run(RunContext context, CUstream stream, std::function<void()> wait, Replays *replays)
      : context(std::move(context)), stream(stream), wait(std::move(wait)), replays(replays) {}

  /// The device's context must be current.
  void start();

private:
  void run(std::span<const Operation> operations, bool isWholePlan);
  void run(const Read &read);
  void run(const Loop &loop, std::span<const Operation> body);
  void copy(std::span<const Copy> copies);
  void check(std::span<const Constraint> constraints) const;
  template <typename T>
  T fetch(const Pointer &pointer);

  RunContext context;
  CUstream stream;
  std::function<void()> wait;
  Replays *replays;
  /// Whether a round's first kernel has one of the round before to overlap.
  bool followsKernel = false;
};

} // namespace warpsmith::runtime
