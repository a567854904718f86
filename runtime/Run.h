// Carries out a launch plan: its launches in order, its loops, and its reads of device values.

#pragma once

#include "runtime/CommandList.h"

namespace warpsmith::runtime {

class Run {
public:
  /// `wait` returns when the stream is idle. `log`, unless empty, gets the text of the launches.
  Run(const RunContext &context, CUstream stream, std::function<void()> wait,
      std::function<void(const std::string &)> log)
      : context(context), stream(stream), wait(std::move(wait)), log(std::move(log)) {}

  /// The device's context must be current.
  void start();

private:
  void run(std::span<const Operation> operations, bool isFirst = false, bool isLast = false);
  void run(const Read &read);
  void run(const Loop &loop, std::span<const Operation> body);
  void copy(std::span<const Copy> copies);
  void check(std::span<const Constraint> constraints) const;
  void submit(CommandList &commands);
  template <typename T>
  T fetch(const Pointer &pointer);

  RunContext context;
  CUstream stream;
  std::function<void()> wait;
  std::function<void(const std::string &)> log;
};

} // namespace warpsmith::runtime
