#include "passes/schedules/parts/PieceSums.h"

#include "dialects/graph/Moments.h"
#include "dialects/graph/ScalarConstants.h"
#include "passes/schedules/FragmentEmitter.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {

using graph::pieceRows;

PieceSums::PieceSums(KernelBuilder &kernel, const Results &results, graph::StoreOp summed)
    : kernel(kernel), summed(summed), moments(results.moments) {
  llvm::erase_if(moments, [&](graph::StoreOp op) { return graph::findSummedStore(op) != summed; });
}

int PieceSums::sharedBytes(const Results &results, const Layout &layout) {
  // A second moment comes with its own sum.
  int reductions = 2 * llvm::count_if(results.moments, [](auto op) { return op.getMoment() == 2; });
  reductions = std::max<int>(reductions, results.moments.size());
  Point shape = layout.shape();
  return reductions * shape.row / pieceRows * shape.column * layout.warpCount() * sizeof(int64_t);
}

/// The layout is what ldmatrix gives if it transposes. Warps take turns every eight columns.
void PieceSums::addStaged(Value buffer, int warps, const TilePlace &place, Point origin) {
  int turns = cast<SmemType>(buffer.getType()).getShape().column / 8, busy = std::gcd(turns, warps);
  Layout layout({{2, {1, 0}}, {pieceRows / 8, {8, 0}}, {turns / busy, {0, 8 * busy}}},
                {{4, {2, 0}}, {8, {0, 1}}}, {{busy, {0, 8}}, {warps / busy, {0, 0}}});
  addRegisters(kernel.load(buffer, {}, layout), place, origin);
}

void PieceSums::addRegisters(Value piece, const TilePlace &place, Point origin) {
  Placement placement = place.placement(layoutOf(piece), origin);
  Type f32 = kernel.getF32Type();
  auto sumDown = [&](ValueRange inputs, function_ref<Value(Value, ValueRange)> term) -> Value {
    Value terms = kernel.map(placement.layout, inputs, [&](ValueRange x) -> Value {
      Value own = term(widen(kernel, x[0], summed.getTensorType().getElementType(), f32), x);
      Value inside = placement.isInside(kernel, Axis::Row);
      return inside ? arith::SelectOp::create(kernel, inside, own, createF32(kernel, 0)) : own;
    });
    Value columns = TransposeOp::create(kernel, terms);
    return TransposeOp::create(kernel, kernel.reduce(arith::AtomicRMWKind::addf, columns));
  };
  Value sums = sumDown(piece, [](Value element, ValueRange) { return element; });

  auto sumSquares = [&] {
    const Span &rows = placement.rows;
    Value means = kernel.map(layoutOf(sums), sums, [&](ValueRange x) -> Value {
      Dim count = rows.mayOverhang ? min(rows.extent - rows.first, pieceRows) : pieceRows;
      Value divisor = kernel.createOrFold<arith::SIToFPOp>(f32, kernel.indices.i32(count));
      return arith::DivFOp::create(kernel, x[0], divisor, arith::FastMathFlags::afn);
    });
    return sumDown({piece, means}, [&](Value element, ValueRange x) -> Value {
      Value distance = arith::SubFOp::create(kernel, element, x[1]);
      return arith::MulFOp::create(kernel, distance, distance);
    });
  };
  FragmentEmitter body(kernel, *summed->getBlock(), placement);
  for (graph::StoreOp op : moments)
    body.store(op, op.getMoment() == 1 ? sums : sumSquares());
}

} // namespace warpsmith::schedules
