// Gives the reduction of a few very long rows two kernels, so that it fills the card.

#include "dialects/graph/evaluate/Evaluate.h"
#include "passes/graph/fusion/Steps.h"

using namespace mlir;

namespace warpsmith::graph {
namespace {

/// One block keeps a piece in its registers.
constexpr int64_t pieceLength = 4096;

bool isWorthSplitting(ReduceOp op, const Ranges &ranges) {
  // More rows than this draw most of a card's bandwidth, and a shorter one is done in about the
  // time of a launch. An extent that is merely left open is usually short.
  constexpr int64_t mostRows = 32, leastLength = 1 << 17, openExtent = 1 << 20;
  Interval length = ranges.bounds(shapeOf(op.getInput())[op.getAxis()]);
  return ranges.bounds(product(shapeOf(op))).hi <= mostRows &&
         (length.lo >= leastLength || length.hi > openExtent);
}

void split(ReduceOp op) {
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  int64_t axis = op.getAxis();
  Type scalar = op.getType().getComputeType();
  auto typeWith = [&](ArrayRef<Dim> extents) {
    Dims shape(shapeOf(op));
    shape.insert(shape.erase(shape.begin() + axis), extents.begin(), extents.end());
    return op.getType().withElementType(scalar).withShape(shape);
  };
  Dim length = shapeOf(op.getInput())[axis], pieces = ceilDiv(length, pieceLength);

  // The padding's value may not fit the storage type.
  Value rows =
      MapOp::create(builder, typeWith(length), op.getInput(),
                    [](OpBuilder &, Location, ValueRange elements) { return elements[0]; });
  if (Dim missing = pieces * pieceLength - length; missing != 0) {
    TypedAttr identity = toAttribute(getIdentity(op.getKind(), scalar), scalar);
    Value padding = MapOp::create(builder, typeWith(missing), ValueRange(),
                                  [&](OpBuilder &inner, Location loc, ValueRange) {
                                    return arith::ConstantOp::create(inner, loc, identity);
                                  });
    rows = ConcatOp::create(builder, typeWith(length + missing), ValueRange{rows, padding}, axis);
  }
  Value cut = ReshapeOp::create(builder, typeWith({pieces, pieceLength}), rows);
  Value partial = ReduceOp::create(builder, typeWith({pieces, 1}), op.getKind(), cut, axis + 1);
  op.getInputMutable().set(ReshapeOp::create(builder, typeWith(pieces), partial));
}

} // namespace

void splitLongReductions(Block &body, const Ranges &ranges, const Attentions &attentions) {
  for (ReduceOp op : llvm::to_vector(body.getOps<ReduceOp>()))
    if (!attentions.interior.contains(op) && isWorthSplitting(op, ranges))
      split(op);
}

} // namespace warpsmith::graph
