#include "passes/graph/weights/Lookups.h"

#include "passes/graph/rewrite/IndexMaps.h"

using namespace mlir;

namespace warpsmith::graph {

SmallVector<GatherOp> findLookups(Value matrix) {
  SmallVector<GatherOp> lookups;
  Dims at = coordinatesOf(shapeOf(matrix));
  auto [table, index] = skipViews({matrix, at}, Ranges().withDomain(shapeOf(matrix)));
  if (!table.getDefiningOp<ConstantOp>() || !llvm::equal(index, llvm::reverse(at)) ||
      !llvm::equal(shapeOf(table), llvm::reverse(shapeOf(matrix))))
    return lookups;
  for (Operation *user : table.getUsers())
    if (auto gather = dyn_cast<GatherOp>(user); gather && gather.getSource() == table)
      lookups.push_back(gather);
  return lookups;
}

} // namespace warpsmith::graph
