// Runs a model on tensors in host memory, as the command line does.

#pragma once

#include "runtime/Model.h"
#include "support/HostTensor.h"

namespace warpsmith::runtime {

struct HostRunOptions {
  /// Fills outputs and workspace with bytes that read as NaN, so that a missed store shows.
  bool poison = false;
  /// For a model that needs no allocator.
  bool keepWorkspace = false;
  uint32_t seed = 0;
};

struct HostRun {
  std::vector<HostTensor> outputs;
  std::vector<std::byte> workspace;
};

/// Shapes and types without addresses, for queries. They borrow from `tensors`.
std::vector<TensorRef> describeTensors(std::span<const HostTensor> tensors);

/// `inputs` are in the model's order. Returns when the device has finished, and throws
/// `FaultError` if a check failed.
HostRun runOnHost(const Model &model, std::span<const HostTensor> inputs,
                  HostRunOptions options = {});

} // namespace warpsmith::runtime
