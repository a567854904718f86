#include "passes/graph/experts/Selection.h"

using namespace mlir;

namespace warpsmith::graph {

Ingredient peelViews(Value tensor) {
  Ingredient part{tensor};
  for (Operation *op; (op = part.source.getDefiningOp()) && isView(op);) {
    part.views.insert(part.views.begin(), op);
    part.source = op->getOperand(0);
  }
  return part;
}

void Selection::passThroughMapsAfter(Value tensor) {
  // `apply` recurses through them.
  constexpr size_t most = 256;
  SetVector<Operation *> after(tensor.user_begin(), tensor.user_end());
  for (size_t next = 0; next < std::min(after.size(), most); ++next)
    if (Operation *op = after[next]; isa<MapOp>(op) || isView(op)) {
      passed.insert(op);
      after.insert(op->user_begin(), op->user_end());
    }
}

Value Selection::apply(TensorBuilder &builder, Value tensor) {
  Dims shape(shapeOf(tensor));
  TensorElement source = skipViews({tensor, coordinatesOf(shape)}, symbols.withDomain(shape));
  for (const Known &earlier : known)
    if (earlier.source == source && earlier.shape == shape)
      return earlier.selected;

  Value selected;
  if (Ingredient part = peelViews(tensor); passed.contains(part.source.getDefiningOp())) {
    auto map = part.source.getDefiningOp<MapOp>();
    auto inputs = llvm::map_to_vector(map.getInputs(), [&](Value input) {
      return apply(builder, Ingredient{input, part.views}.create(builder, 0));
    });
    Operation *copy = builder.clone(*map);
    copy->setOperands(inputs);
    selected = copy->getResult(0);
    selected.setType(typeOf(map).withShape(shapeOf(inputs.front())));
  } else {
    selected = leaf(tensor, source);
  }
  known.push_back({source, shape, selected});
  return selected;
}

} // namespace warpsmith::graph
