// A bundle loaded on a device. Threads may share it.

#pragma once

#include "runtime/Faults.h"
#include "runtime/Memory.h"
#include "runtime/Replays.h"

#include <atomic>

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

  /// Whether the run itself finds the size of an output or of its workspace. Such a model is
  /// refused by the next three functions.
  bool needsAllocator() const { return findsSizes; }

  std::vector<std::vector<int64_t>> outputShapes(std::span<const TensorRef> inputs) const;

  /// Without `outputs`, they count as dense and aligned.
  size_t workspaceSize(std::span<const TensorRef> inputs,
                       std::optional<std::span<const TensorRef>> outputs) const;

  /// Validates everything, then queues the work on `stream`. It waits only if the plan reads back.
  /// With WARPSMITH_LOG set at load, it prints its launches on standard error.
  void run(std::span<const TensorRef> inputs, std::span<const TensorRef> outputs,
           CUdeviceptr workspace, size_t workspaceBytes, CUstream stream,
           const StepFilter &filter = {}) const;
  /// The same for any model, with dense outputs and a workspace from `allocator`.
  void run(std::span<const TensorRef> inputs, const Allocator &allocator, CUstream stream,
           const StepFilter &filter = {}) const;

  /// The next run has this seed for its random numbers, and each later one has 1 more.
  void setSeed(uint32_t seed) const { nextSeed = seed; }

  /// Only these two, and a plan with control operations, throw `FaultError`, so code that runs on
  /// made-up operands synchronises with the device directly. `raiseFault` does not wait: it reports
  /// faults so far, on `stream` or in any of this thread's runs.
  void raiseFault(CUstream stream) const;
  void synchronize(CUstream stream) const;

private:
  void uploadWeights(const MappedWeights &mapped);
  void requireKnownSizes() const;
  void launch(Bindings &bindings, const Placement &placement, CUdeviceptr workspace,
              const Allocator &allocator, CUstream stream, const StepFilter &filter) const;

  Bundle bundle;
  std::shared_ptr<const Device> owner;
  LoadedKernels kernels;
  /// Null if the plan has no checks.
  std::unique_ptr<Faults> faults;
  /// Null if runs are not replayed.
  std::unique_ptr<Replays> replays;
  /// Never empty, and freed first, because freeing memory makes the driver wait for queued work. No
  /// other call waits for every stream without invalidating a capture.
  std::optional<DeviceBuffer> weightMemory;
  std::vector<PlacedBuffer> weights;
  bool logsRuns, findsSizes;
  mutable std::atomic<uint32_t> nextSeed = 0;
};

} // namespace warpsmith::runtime
