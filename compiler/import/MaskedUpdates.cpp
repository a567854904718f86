// `y[mask] = f(x[mask])` is exported as NonZero, GatherND and ScatterND. Where `f` is pointwise, it
// is `mask ? f(x) : y`, for which nothing is counted or moved.

#include "compiler/import/Builder.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace warpsmith::graph;

namespace warpsmith::import {
namespace {

constexpr StringLiteral maskShapeAttr = "onnx.mask_shape", maskedAttr = "onnx.masked";

/// The first op of a kind that is reached through first operands.
template <typename Op>
Op findAbove(Value tensor) {
  while (!tensor.getDefiningOp<Op>())
    tensor = tensor.getDefiningOp()->getOperand(0);
  return tensor.getDefiningOp<Op>();
}

/// NonZero's op, if these are its coordinates with a row for each element.
Operation *findCoordinates(Value tuples) {
  auto transpose = tuples.getDefiningOp<TransposeOp>();
  Operation *op = transpose ? transpose.getInput().getDefiningOp() : nullptr;
  return op && op->hasAttr(maskShapeAttr) ? op : nullptr;
}

/// An unselected row could fail a check, or divide by zero.
bool isHarmless(MapOp map) {
  return llvm::none_of(
      *map.getBody(),
      llvm::IsaPred<CheckOp, arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp>);
}

} // namespace

void Builder::noteCoordinates(Value coordinates, ArrayRef<Dim> maskShape) {
  if (!maskShape.empty())
    coordinates.getDefiningOp()->setAttr(maskShapeAttr, ops.getAttr<sym::DimsAttr>(maskShape));
}

void Builder::noteGathered(Value rows, Value tuples) {
  if (auto gather = rows.getDefiningOp<GatherOp>(); gather && findCoordinates(tuples))
    gather->setAttr(maskedAttr, ops.getUnitAttr());
}

Value Builder::updateUnderMask(Value dest, Value tuples, Value updates) {
  constexpr int mostOps = 256;
  Operation *coordinates = findCoordinates(tuples);
  if (!coordinates || shapeOf(tuples)[0].isConstant())
    return nullptr;
  ArrayRef<Dim> leading = coordinates->getAttrOfType<sym::DimsAttr>(maskShapeAttr).getValues();
  auto isMasked = [&](Value x) { return shapeOf(x).take_front(leading.size()) == leading; };
  auto hasRows = [&](Value x) { return rankOf(x) && shapeOf(x)[0] == shapeOf(tuples)[0]; };
  auto denseShape = [&](Value x) {
    return Dims(llvm::to_vector(llvm::concat<const Dim>(leading, shapeOf(x).drop_front())));
  };

  // For each tensor of selected rows, the one that has all rows.
  IRMapping dense;
  int visited = 0;
  std::function<bool(Value)> densify = [&](Value rows) {
    Operation *op = rows.getDefiningOp();
    if (dense.contains(rows) || !op || !hasRows(rows) || ++visited > mostOps)
      return dense.contains(rows);
    if (auto gather = dyn_cast<GatherOp>(op); gather && op->hasAttr(maskedAttr)) {
      if (findAbove<TransposeOp>(gather.getIndices().front()) == tuples.getDefiningOp() &&
          isMasked(gather.getSource()))
        dense.map(rows, gather.getSource());
    } else if (auto repeated = dyn_cast<BroadcastOp>(op)) {
      Value x = repeated.getInput();
      bool isShared = rankOf(x) < rankOf(rows) || shapeOf(x)[0] == 1;
      if (isShared || densify(x))
        dense.map(rows, broadcast(isShared ? x : dense.lookup(x), denseShape(rows)));
    } else if (auto map = dyn_cast<MapOp>(op);
               map && isHarmless(map) && llvm::all_of(map.getInputs(), densify)) {
      ops.clone(*op, dense)->getResult(0).setType(typeOf(rows).withShape(denseShape(rows)));
    }
    return dense.contains(rows);
  };
  if (!isMasked(dest) || !densify(updates))
    return nullptr;
  // The mask is the second input of the map that says where each position goes.
  Value places = findAbove<ScatterOp>(coordinates->getResult(0)).getIndices().front();
  Value mask = padRank(reshape(places.getDefiningOp()->getOperand(1), leading), rankOf(dest));
  return map({dense.lookup(updates), dest, mask},
             [](Expr fresh, Expr old, Expr holds) { return select(holds, fresh, old); });
}

} // namespace warpsmith::import
