// One run's launch plan with every value worked out. Building the list makes every check, and
// submitting it makes only driver calls, so a refused run has launched nothing.

#pragma once

#include "runtime/Bindings.h"
#include "runtime/LoadedKernels.h"
#include "runtime/Placement.h"

namespace warpsmith::runtime {

/// Everything that a plan's steps refer to.
struct RunContext {
  const Device &device;
  const TargetPlan &plan;
  const LoadedKernels &kernels;
  std::span<const PlacedBuffer> weights;
  const Bindings &bindings;
  const Placement &placement;
  CUdeviceptr workspace, faultRecord;
  const StepFilter &filter;
};

class CommandList {
public:
  /// The device's context must be current, here and in `submit`.
  explicit CommandList(const RunContext &context);

  void submit(CUstream stream);
  /// A line for each launch: its operation, variant, kernel and grid.
  std::string describe() const;

private:
  struct KernelLaunch {
    const Launch *step;
    const Operation *operation;
    size_t variant;
    std::array<unsigned, 3> grid;
    size_t firstArgument;
    bool dependent;
  };
  struct Fill {
    CUdeviceptr start;
    size_t bytes;
  };
  struct Copy {
    CUdeviceptr to, from;
    size_t bytes;
  };

  void reserveArguments();
  void add(const Operation &operation);
  void add(const Launch &launch, const Operation &operation, size_t variant);
  void add(const Clear &clear);
  void *store(const Scalar &scalar);
  void *store(const Pointer &pointer);
  void *store(const TensorMap &map);
  /// The whole buffer that `pointer` points into.
  PlacedBuffer bufferOf(const Pointer &pointer) const;
  CUdeviceptr address(const Pointer &pointer) const;

  void checkClustersFit(CUstream stream) const;
  void submit(const KernelLaunch &launch, CUstream stream);
  void submit(const Fill &fill, CUstream stream) const;
  void submit(const Copy &copy, CUstream stream) const;

  RunContext context;
  const Driver &driver;
  std::vector<std::variant<KernelLaunch, Fill, Copy>> commands;
  /// What the driver takes: a pointer to each argument's value, in `words` or in `maps`.
  std::vector<void *> arguments;
  std::vector<uint64_t> words;
  std::vector<CUtensorMap> maps;
};

} // namespace warpsmith::runtime
