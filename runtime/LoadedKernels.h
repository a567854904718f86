// Loads the kernels of the best target that a card, its driver and the context can take.

#pragma once

#include "runtime/TargetChoice.h"

namespace warpsmith::runtime {

/// The driver's description of one launch, with the attributes that it points to.
struct LaunchConfig : CUlaunchConfig {
  LaunchConfig(const Kernel &kernel, std::array<unsigned, 3> grid, CUstream stream,
               bool isDependent = false);
  LaunchConfig(const LaunchConfig &) = delete;

  CUlaunchAttribute attributes[2] = {};
};

class LoadedKernels {
public:
  /// Refuses a plan whose arguments its kernels do not take. The device must outlive this.
  LoadedKernels(const Bundle &bundle, const Device &device);

  /// By position in `TargetPlan::kernels`.
  CUfunction operator[](size_t kernel) const { return functions[kernel]; }
  /// Refuses a kernel whose clusters `stream`, which has `smCount` SMs, cannot hold.
  void checkClusterFits(size_t index, CUstream stream, int smCount) const;

  TargetChoice choice{};
  /// Why the choice is not the one that the user would expect; empty if it is.
  std::string notice;

private:
  void load(const Bundle &bundle);
  CUfunction loadFunction(const Bundle &bundle, const Kernel &kernel);
  void noteFallback(const std::string &obstacle);
  void checkArguments(const Operation &operation, const Launch &launch) const;

  const Device &device;
  std::vector<std::shared_ptr<CUmod_st>> modules;
  std::vector<CUfunction> functions;
};

} // namespace warpsmith::runtime
