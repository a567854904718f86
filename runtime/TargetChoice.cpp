#include "runtime/TargetChoice.h"

#include <fmt/ranges.h>

namespace warpsmith::runtime {

/// A later card can have less shared memory than the target it otherwise serves: 8.6 against 8.0.
static const Kernel *findOversizedKernel(const TargetPlan &plan, const Device &device) {
  for (const Kernel &kernel : plan.kernels)
    if (kernel.resources.staticShared > device.sharedBytesPerBlock - kernel.dynamicShared)
      return &kernel;
  return nullptr;
}

[[noreturn]] static void refuseCard(const Manifest &manifest, const Device &device) {
  std::vector<std::string> targets;
  for (const TargetPlan &plan : manifest.targets) {
    targets.push_back(plan.target);
    const Target *target = findTarget(plan.target);
    const Kernel *oversized = findOversizedKernel(plan, device);
    if (target && target->ptxFit(device.capability) && oversized)
      targets.back() +=
          fmt::format(" (where {} needs {} bytes of dynamic shared memory, and the card has {})",
                      oversized->name, oversized->dynamicShared,
                      device.sharedBytesPerBlock - oversized->resources.staticShared);
  }
  const Target *best = bestTarget(device.capability);
  refuse("{} (compute capability {}) cannot run this bundle, which was compiled for {}{}",
         device.name, device.capability.str(), fmt::join(targets, ", "),
         best ? fmt::format("; compile it with --target {}", best->name) : "");
}

std::vector<TargetChoice> rankTargets(const Manifest &manifest, const Device &device) {
  std::vector<TargetChoice> choices;
  for (CodeKind code : {CodeKind::Cubin, CodeKind::Ptx}) {
    std::multimap<int, const TargetPlan *, std::greater<>> byFit;
    for (const TargetPlan &plan : manifest.targets) {
      // A newer release may have compiled for a target that this one has not heard of.
      const Target *target = findTarget(plan.target);
      if (!target || findOversizedKernel(plan, device))
        continue;
      if (std::optional<int> fit = code == CodeKind::Cubin ? target->cubinFit(device.capability)
                                                           : target->ptxFit(device.capability))
        byFit.emplace(*fit, &plan);
    }
    for (const auto &[fit, plan] : byFit)
      choices.push_back({plan, code});
  }
  if (choices.empty())
    refuseCard(manifest, device);
  return choices;
}

} // namespace warpsmith::runtime
