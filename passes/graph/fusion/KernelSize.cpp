#include "passes/graph/fusion/KernelSize.h"

using namespace mlir;

namespace warpsmith::graph {

/// Each part of a concat has its guards, its own address and a select.
static constexpr unsigned leastPartSize = 16;

/// Where the parts have extents of their own names, each guard is a long sum.
static unsigned getPartSize(ConcatOp concat) {
  return std::max<unsigned>(leastPartSize, shapeOf(concat)[concat.getAxis()].terms().size() / 4);
}

bool isSlow(Operation &scalar) {
  return isa<math::MathDialect>(scalar.getDialect()) &&
         !isa<math::AbsFOp, math::AbsIOp, math::CeilOp, math::FloorOp, math::FmaOp, math::IsInfOp,
              math::IsNaNOp, math::RoundEvenOp, math::TruncOp>(scalar);
}

unsigned sizeOf(Operation *primitive) {
  constexpr unsigned slowSize = 8;
  if (isView(primitive))
    return 0;
  if (isa<UnfoldOp>(primitive))
    return leastPartSize;
  auto concat = dyn_cast<ConcatOp>(primitive);
  unsigned size = primitive->getNumOperands() * (concat ? getPartSize(concat) : 1);
  if (auto map = dyn_cast<MapOp>(primitive))
    for (Operation &scalar : map.getBody()->without_terminator())
      size += isSlow(scalar) ? slowSize : !isa<arith::ConstantOp>(scalar);
  return size;
}

/// A row that does not fit in registers takes a pass for each reduction, which repeats all the work
/// before it. A dynamic length also has up to twenty kernels.
unsigned getMostReductions(const Dim &rowLength) { return rowLength.isConstant() ? 16 : 4; }

void splitWideConcats(Block &body) {
  // A piece leaves half of its kernel to the work that makes its parts.
  constexpr size_t mostInPiece = maxKernelSize / leastPartSize / 2, fewParts = 8;
  for (ConcatOp concat : body.getOps<ConcatOp>()) {
    ImplicitLocOpBuilder builder(concat.getLoc(), concat);
    auto join = [&](ValueRange parts) -> Value {
      Dims shape(shapeOf(parts.front()));
      for (Value part : parts.drop_front())
        shape[concat.getAxis()] += shapeOf(part)[concat.getAxis()];
      return parts.size() == 1 ? parts.front()
                               : ConcatOp::create(builder, concat.getType().withShape(shape), parts,
                                                  concat.getAxis());
    };
    size_t mostParts = std::max<size_t>(maxKernelSize / getPartSize(concat), fewParts);
    size_t pieceParts = mostInPiece;
    while (concat.getInputs().size() > mostParts) {
      SmallVector<Value> pieces;
      for (size_t first = 0; first < concat.getInputs().size(); first += pieceParts)
        pieces.push_back(join(concat.getInputs().drop_front(first).take_front(pieceParts)));
      concat.getInputsMutable().assign(pieces);
      pieceParts = std::min(mostInPiece, llvm::divideCeil(pieces.size(), mostParts));
    }
  }
}

} // namespace warpsmith::graph
