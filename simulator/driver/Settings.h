// The simulator's environment variables. Each is read when it is needed, and refused if malformed.

#pragma once

#include <cstdint>

namespace warpsmith::sim {

/// WARPSMITH_SIM_SEED: decides the order of blocks, warps and asynchronous operations.
uint64_t seedSetting();
/// WARPSMITH_SIM_SMS: few by default, so that persistent kernels loop even in small tests.
uint32_t smCountSetting();
/// WARPSMITH_SIM_THREADS: how many host threads run blocks.
uint32_t threadsSetting();

} // namespace warpsmith::sim
