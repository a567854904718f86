#include "dialects/graph/RowStatistics.h"

using namespace mlir;

namespace warpsmith::graph {

int64_t countLeadingTerms(Operation *op) {
  auto sum = dyn_cast<RowReduceOp>(op);
  if (!sum || sum.getKind() != ReduceKind::Sum || sum.getSegment())
    return 0;
  auto product = dyn_cast<Product>(op->getParentOp());
  auto load = sum.getValue().getDefiningOp<LoadOp>();
  if (!product || !load || !load->hasOneUse() || load.getNumOperands() > 0 ||
      load.getGuards().size() != 1 || !load.getTensorType().getElementType().isF32())
    return 0;
  Dim column = Dim::coordinate(product.getDomain().size() - 1);
  int64_t count = (load.getGuards().front() + column + 1).getConstant().value_or(0);
  return count > 0 && count <= product.getN().getConstant().value_or(0) ? count : 0;
}

} // namespace warpsmith::graph
