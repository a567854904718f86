// Where a run's time goes.

#pragma once

#include "runtime/Model.h"
#include "support/HostTensor.h"

namespace warpsmith::runtime {

/// All launches of one kernel in a run, timed back to back on their own weights.
struct KernelProfile {
  const Kernel *kernel;
  /// The operation and step of each launch. Sorting such pairs gives the order of the run.
  std::vector<std::pair<const Operation *, const Step *>> steps;
  int64_t launches = 0;
  double seconds = 0, flops = 0, bytes = 0;
};

struct Profile {
  /// "batch=2, seq=128"
  std::string dimensions;
  /// The median of whole runs, replayed from a CUDA graph.
  double seconds = 0;
  /// The slowest first.
  std::vector<KernelProfile> kernels;
};

/// `inputs` are in the model's order. Caches grow in place, as they would in a generation.
Profile profile(const Model &model, std::span<const HostTensor> inputs);

} // namespace warpsmith::runtime
