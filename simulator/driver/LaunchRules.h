// What a card and a kernel's directives allow a launch to ask for.

#pragma once

#include "simulator/driver/Module.h"
#include "simulator/machine/Launch.h"

#include <cuda.h>

namespace warpsmith::sim {

/// Faults where the driver would refuse. `arguments` and `extra` are as for cuLaunchKernelEx.
Launch prepareLaunch(const Function &function, const CUlaunchConfig &config, void **arguments,
                     void **extra, GlobalMemory &memory);

/// The kernel's parameter space, with a copy of each argument.
std::vector<std::byte> packParameters(const Kernel &kernel, void **arguments, void **extra);

/// Whether the launch may start before the kernels ahead of it have finished.
bool isDependentLaunch(const Function &function, const CUlaunchConfig &config);

} // namespace warpsmith::sim
