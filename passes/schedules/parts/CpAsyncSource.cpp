// Fetches any strided matrix with cp.async. Every thread copies a few vectors of each tile.

#include "passes/schedules/parts/OperandSource.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {

static CopyCycles cost(const Traffic &traffic, const MatmulCosts &costs) {
  int vectorBytes = traffic.matrix.alignment() * traffic.matrix.memory.elementBytes();
  double copies = traffic.storedRows * traffic.lines * 128 / (vectorBytes * warpSize);
  return {.fetching = traffic.rows * traffic.lines * costs.copiedLine,
          .ofConsumers = costs.perCopy * copies};
}

static Cursor open(KernelBuilder &kernel, Ring ring, const Patch &patch) {
  return [&kernel, ring, patch](const Dim &row, const Dim &k, Value tile) {
    Point shape = cast<SmemType>(tile.getType()).getShape();
    shape.row /= patch.matrices.size();
    for (auto [index, matrix] : llvm::enumerate(patch.matrices)) {
      Value view = matrix.view(kernel, patch.batch);
      Value part = kernel.subview(tile, index * shape.row, 0, shape);
      auto [inner, outer] = matrix.innerFirst(patch.firstRow + row, matrix.columnAt(k));
      Values origin{kernel.indices.i32(inner), kernel.indices.i32(outer)};
      CopyOp::create(kernel, view, origin, part, ring.value);
    }
  };
}

extern const OperandSource cpAsyncSource{
    .engine = CopyEngine::CpAsync,
    .takesDeviceBounds = true,
    .whyIllegal = [](const Problem &, const Matrix &, StringRef) { return std::string(); },
    // The threads must divide a row evenly.
    .canFill = [](int bytes) { return llvm::isPowerOf2_32(bytes); },
    .cost = cost,
    .open = open,
};

} // namespace warpsmith::schedules
