// Chooses which of a bundle's targets suits a card, and loads its kernels.

#pragma once

#include "runtime/Bundle.h"
#include "runtime/Device.h"

namespace warpsmith::runtime {

struct TargetChoice {
  const TargetPlan *plan;
  CodeKind code;
};

/// The best cubins that the card runs; failing that, the best PTX that the driver can compile for
/// it. Refuses with the card and each target's obstacle.
TargetChoice chooseTarget(const Manifest &manifest, const Device &device);

class LoadedKernels {
public:
  /// Refuses a plan whose arguments its kernels do not take. The device must outlive this.
  LoadedKernels(const Bundle &bundle, TargetChoice choice, const Device &device);

  /// By position in `TargetPlan::kernels`.
  CUfunction operator[](size_t kernel) const { return functions[kernel]; }

private:
  struct Unload {
    void operator()(CUmodule module) const;
    const Device *device;
  };

  CUmodule loadModule(const std::string &code, const Kernel &kernel);
  void checkArguments(const TargetPlan &plan, const Operation &operation,
                      const Launch &launch) const;

  const Device &device;
  std::vector<std::unique_ptr<CUmod_st, Unload>> modules;
  std::vector<CUfunction> functions;
};

} // namespace warpsmith::runtime
