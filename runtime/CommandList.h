// A stretch of a launch plan with every value worked out. Building the list makes every check, and
// submitting it makes only driver calls, so a list that is refused has launched nothing.

#pragma once

#include "runtime/Memory.h"
#include "runtime/Replays.h"

namespace warpsmith::runtime {

/// Everything that a plan's steps refer to.
struct RunContext {
  const Device &device;
  const TargetPlan &plan;
  const LoadedKernels &kernels;
  Bindings &bindings;
  Memory &memory;
  const StepFilter &filter;
  Log log;
};

class CommandList {
public:
  /// The device's context must be current, here and in `submit`. `followsKernel` says whether the
  /// last thing that this run has queued is a kernel.
  explicit CommandList(const RunContext &context, bool followsKernel = false)
      : context(context), driver(context.device.driver), followsKernel(followsKernel) {}

  /// A list takes only one stretch of operations.
  void add(std::span<const Operation> operations);
  void add(const Copy &copy);
  /// These move misaligned tensors to and from their stand-ins.
  void addInputCopies();
  void addOutputCopies();

  /// Without `replays`, each kernel is launched by itself.
  void submit(CUstream stream, Replays *replays = nullptr) const;
  bool endsInKernel() const {
    return commands.empty() ? followsKernel : std::holds_alternative<Chain>(commands.back());
  }
  /// A line for each launch: its operation, variant, kernel and grid.
  std::string describe() const;

private:
  /// Launches with no fill or copy between them.
  using Chain = std::span<const KernelLaunch>;
  struct Fill {
    CUdeviceptr start;
    size_t bytes;
  };
  struct Transfer {
    CUdeviceptr to, from;
    size_t bytes;
  };

  void reserveArguments(std::span<const Operation> operations);
  void add(const Operation &operation);
  void add(const Launch &launch, const Operation &operation, size_t variant);
  void add(const Clear &clear);
  void *store(const Scalar &scalar);
  void *store(const Pointer &pointer);
  void *store(const TensorMap &map);

  void checkClustersFit(CUstream stream) const;
  void submit(const KernelLaunch &launch, CUstream stream) const;
  void submit(const Fill &fill, CUstream stream) const;
  void submit(const Transfer &copy, CUstream stream) const;

  const RunContext &context;
  const Driver &driver;
  bool followsKernel;
  std::vector<std::variant<Chain, Fill, Transfer>> commands;
  std::vector<KernelLaunch> launches;
  /// What the launches borrow.
  std::vector<void *> arguments;
  std::vector<uint64_t> words;
  std::vector<CUtensorMap> maps;
};

} // namespace warpsmith::runtime
