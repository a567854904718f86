#include "passes/schedules/attention/PagedRows.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {

Cursor openPagedRows(KernelBuilder &kernel, Ring ring, const QueryTile &tile, const Matrix &matrix,
                     int64_t pageStride) {
  auto op = cast<graph::AttentionOp>(kernel.problem.op.getOperation());
  graph::PagesAttr pages = op.getPages();
  ArrayRef<Dim> table = graph::shapeOf(op.getOperand(pages.getTable()));
  // A sequence without keys needs no row of the table.
  Dim ownRow = kernel.indices.let(min(tile.sequence->number, table[0] - 1), table[0]) * table[1];
  Dim lastPage = floorDiv(matrix.memory.elementCount, pageStride) - 1;

  return [=, &kernel, width = table[1], batch = tile.place.batch](const Dim &first, const Dim &,
                                                                  Value shared) {
    Point shape = cast<SmemType>(shared.getType()).getShape();
    int run = std::gcd<int>(shape.row, pages.getSize());
    // All page numbers are asked for before the first copy has to wait for one.
    Dims starts;
    for (int row = 0; row < shape.row; row += run) {
      Dim key = first + row, place = min(floorDiv(key, pages.getSize()), width - 1);
      Dim page = fetchAtMost(kernel, pages.getTable(), ownRow + place, lastPage);
      starts.push_back(page * pageStride + mod(key, pages.getSize()) * matrix.pitch);
    }
    for (auto [index, start] : llvm::enumerate(starts)) {
      int row = int(index) * run;
      Matrix piece = matrix;
      piece.offset = matrix.offset.substituteCoordinates(batch) + start;
      piece.rows = max(matrix.rows - first - row, 0);
      Patch{{piece}}.open(kernel, ring)(0, 0, kernel.subview(shared, row, 0, {run, shape.column}));
    }
  };
}

} // namespace warpsmith::schedules
