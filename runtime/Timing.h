// Times work on a device, without the host's cost of launching it.

#pragma once

#include "runtime/Device.h"

#include <functional>

namespace warpsmith::runtime {

/// Iterations that run back to back. On a card they are captured once, as a CUDA graph that also
/// holds the two events. The simulator cannot capture, and is timed as it executes them.
class TimedLoop {
public:
  using Body = std::function<void(int iteration, CUstream stream)>;

  /// `body` queues one iteration. The device, and all that `body` uses, must outlive the loop.
  TimedLoop(const Device &device, int iterations, Body body);

  /// Runs the loop to its end, and gives the seconds that one iteration took.
  double replay() const;

private:
  void enqueue() const;
  void capture();

  const Device &device;
  int iterations;
  Body body;
  std::shared_ptr<CUstream_st> stream;
  std::shared_ptr<CUevent_st> start, end;
  std::shared_ptr<CUgraphExec_st> graph;
};

/// Of at least one sample.
double median(std::vector<double> samples);

} // namespace warpsmith::runtime
