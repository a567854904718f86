// Fetches any windows of a convolution with cp.async. Each thread works out where its vectors lie.
// What depends only on the row is the same in every stage, and so leaves the loop.

#include "passes/schedules/parts/OperandSource.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {

extern const OperandSource cpAsyncSource;

static CopyCycles cost(const Traffic &traffic, const MatmulCosts &costs) {
  CopyCycles cycles = cpAsyncSource.cost(traffic, costs);
  cycles.fetching *= costs.windowUncached;
  cycles.ofConsumers *= costs.windowCopy;
  return cycles;
}

static Cursor open(KernelBuilder &kernel, Ring ring, const Patch &patch) {
  return [&kernel, ring, patch](const Dim &row, const Dim &k, Value tile) {
    const Matrix &matrix = patch.matrices.front();
    kernel.copyGather(matrix.memory, matrix.alignment(), tile, ring, [&] {
      return matrix.locateInWindows(kernel, patch.batch, patch.firstRow + row + Indices::row(),
                                    k + Indices::column());
    });
  };
}

extern const OperandSource windowSource{
    .engine = CopyEngine::CpAsync,
    .fetchesWindows = true,
    .whyIllegal = [](const Problem &, const Matrix &, StringRef) { return std::string(); },
    .cost = cost,
    .open = open,
};

} // namespace warpsmith::schedules
