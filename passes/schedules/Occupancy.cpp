#include "passes/schedules/Occupancy.h"

#include "dialects/tile/Layout.h"

#include "llvm/Support/MathExtras.h"

namespace warpsmith::schedules {

int registerBudget(int blockWarps, int blocksPerSm, std::optional<int> producerRegisters) {
  // An SM has four register files, a warp lives in one of them, and registers come in eights.
  constexpr int files = 4, perLane = Target::registersPerSm / files / tile::warpSize;
  int warpsPerFile = llvm::divideCeil(blockWarps * blocksPerSm, files);
  int atLaunch = perLane / warpsPerFile / 8 * 8;
  if (!producerRegisters)
    return std::min(atLaunch, Target::maxRegistersPerThread);
  return (atLaunch * warpsPerFile - *producerRegisters) / (warpsPerFile - 1) / 8 * 8;
}

int64_t sharedBudget(const Target &target, int blocksPerSm) {
  return std::min(target.sharedBytesPerBlock,
                  target.sharedBytesPerSm / blocksPerSm - Target::reservedSharedBytes);
}

} // namespace warpsmith::schedules
