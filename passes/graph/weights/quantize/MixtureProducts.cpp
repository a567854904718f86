#include "passes/graph/weights/quantize/MixtureProducts.h"

#include "passes/graph/rewrite/IndexMaps.h"

using namespace mlir;

namespace warpsmith::graph {

/// Adds the last products on the ways to `choices` that have a column for each group.
static void findRouters(Value choices, const Dim &groups, DenseSet<Operation *> &routers) {
  SetVector<Value> behind;
  behind.insert(choices);
  for (size_t next = 0; next < behind.size(); ++next) {
    Operation *op = behind[next].getDefiningOp();
    if (op && !isa<DotOp>(op))
      behind.insert_range(op->getOperands());
    else if (op && shapeOf(behind[next]).back() == groups)
      routers.insert(op);
  }
}

MixtureProducts::MixtureProducts(Block &body) {
  for (GatherOp pick : body.getOps<GatherOp>()) {
    auto dot = skipViews(pick.getSource()).getDefiningOp<DotOp>();
    if (dot && rankOf(dot) == 2 && pick.getAxes() == ArrayRef<int64_t>{0, -1, 1} &&
        experts.insert(dot).second)
      findRouters(pick.getIndices()[0], shapeOf(pick.getSource())[1], routers);
  }
}

} // namespace warpsmith::graph
