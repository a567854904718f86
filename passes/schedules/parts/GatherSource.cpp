// Fetches the rows that a list names, with cp.async. Each thread reads the list once for a tile of
// the result. TMA on Hopper cannot gather, so beside it some warps have this as their only work.

#include "passes/schedules/parts/OperandSource.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {

extern const OperandSource cpAsyncSource;

static std::string whyIllegal(const Problem &, const Matrix &matrix, StringRef name) {
  if (matrix.alignment() * matrix.memory.elementBytes() != 16)
    return name.str() + " has gathered rows that do not start on 16 bytes";
  return "";
}

static CopyCycles costBesideTma(const Traffic &traffic, const MatmulCosts &costs) {
  return {.fetching = cpAsyncSource.cost(traffic, costs).fetching};
}

static Cursor open(KernelBuilder &kernel, Ring ring, const Patch &patch) {
  const Matrix &matrix = patch.matrices.front();
  Value view = matrix.view(kernel, {});
  Layout layout = CopyRowsOp::getLayout({patch.rows, patch.columns}, matrix.alignment(),
                                        groupWarps(view.getDefiningOp()));
  Value rows =
      matrix.gatherSources(kernel, layout.collapsed(Axis::Column), patch.firstRow, patch.endRow);
  return [&kernel, ring, view, rows](const Dim &, const Dim &k, Value tile) {
    CopyRowsOp::create(kernel, view, rows, kernel.indices.i32(k), tile, ring.value);
  };
}

extern const OperandSource gatherSource{
    .engine = CopyEngine::CpAsync,
    .gathersRows = true,
    .whyIllegal = whyIllegal,
    .cost = [](const Traffic &traffic,
               const MatmulCosts &costs) { return cpAsyncSource.cost(traffic, costs); },
    .open = open,
};

extern const OperandSource gatherBesideTmaSource{
    .engine = CopyEngine::Tma,
    .gathersRows = true,
    .producerWarps = 2,
    .whyIllegal = whyIllegal,
    .cost = costBesideTma,
    .open = open,
};

} // namespace warpsmith::schedules
