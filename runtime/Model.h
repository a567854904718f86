// A bundle loaded on a device. Threads may share it.

#pragma once

#include "runtime/Faults.h"
#include "runtime/LoadedKernels.h"
#include "runtime/Placement.h"

namespace warpsmith::runtime {

class Model {
public:
  /// Loads the kernels that suit the device best, and copies the weights to it.
  Model(Bundle bundle, std::shared_ptr<const Device> device);

  const Manifest &manifest() const { return bundle.manifest; }
  const TargetPlan &plan() const { return *kernels.choice.plan; }
  const Device &device() const { return *owner; }
  /// What the user should know about the load.
  std::span<const std::string> notices() const {
    return {&kernels.notice, kernels.notice.empty() ? 0U : 1U};
  }

  std::vector<std::vector<int64_t>> outputShapes(std::span<const TensorRef> inputs) const;

  /// Without `outputs`, they count as dense and aligned.
  size_t workspaceSize(std::span<const TensorRef> inputs,
                       std::optional<std::span<const TensorRef>> outputs) const;

  /// Validates everything, then queues the work on `stream`. It neither allocates device memory
  /// nor synchronises. With WARPSMITH_LOG set at load, it prints its launches on standard error.
  void run(std::span<const TensorRef> inputs, std::span<const TensorRef> outputs,
           CUdeviceptr workspace, size_t workspaceBytes, CUstream stream,
           const StepFilter &filter = {}) const;

  /// Only these two throw `FaultError`, so code that runs on made-up operands synchronises with the
  /// device directly. `raiseFault` does not wait: it reports faults so far, on `stream` or in any
  /// of this thread's runs.
  void raiseFault(CUstream stream) const;
  void synchronize(CUstream stream) const;

private:
  void uploadWeights(const MappedWeights &mapped);

  Bundle bundle;
  std::shared_ptr<const Device> owner;
  LoadedKernels kernels;
  /// Null if the plan has no checks.
  std::unique_ptr<Faults> faults;
  /// Never empty, and freed first, because freeing memory makes the driver wait for queued work. No
  /// other call waits for every stream without invalidating a capture.
  std::optional<DeviceBuffer> weightMemory;
  std::vector<PlacedBuffer> weights;
  bool logsRuns;
};

} // namespace warpsmith::runtime
