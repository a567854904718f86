// A bundle loaded on a device. It does not change after loading, so threads may share it.

#pragma once

#include "runtime/LoadedKernels.h"
#include "runtime/TensorRef.h"

namespace warpsmith::runtime {

class Model {
public:
  /// Loads the kernels that suit the device best, and copies the weights to it.
  Model(Bundle bundle, std::shared_ptr<const Device> device);

  const Manifest &manifest() const { return bundle.manifest; }
  const TargetPlan &plan() const { return *choice.plan; }
  const Device &device() const { return *owner; }
  /// What the user should know about the load.
  std::span<const std::string> notices() const { return loadNotices; }

  std::vector<std::vector<int64_t>> outputShapes(std::span<const TensorRef> inputs) const;

  /// Without `outputs`, they count as dense and aligned.
  size_t workspaceSize(std::span<const TensorRef> inputs,
                       std::optional<std::span<const TensorRef>> outputs) const;

  /// Validates everything, then queues the work on `stream`. It neither allocates device memory
  /// nor synchronises. With WARPSMITH_LOG set at load, it prints its launches on standard error.
  void run(std::span<const TensorRef> inputs, std::span<const TensorRef> outputs,
           CUdeviceptr workspace, size_t workspaceBytes, CUstream stream,
           const StepFilter &filter = {}) const;

private:
  void uploadWeights();

  Bundle bundle;
  std::shared_ptr<const Device> owner;
  TargetChoice choice;
  LoadedKernels kernels;
  std::optional<DeviceBuffer> weightMemory;
  std::vector<CUdeviceptr> weights;
  std::vector<std::string> loadNotices;
  bool logsRuns;
};

} // namespace warpsmith::runtime
