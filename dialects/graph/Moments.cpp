#include "dialects/graph/Moments.h"

using namespace mlir;

namespace warpsmith::graph {

bool canHaveMoments(StoreOp store) {
  auto product = dyn_cast<Product>(store->getParentOp());
  return product && !product.isQuantized() && product.getBody()->getOps<RowReduceOp>().empty() &&
         !store.getMoment() && !store.getExtra() && store.getAddress().isUnconditional() &&
         isa<Float16Type, BFloat16Type, Float32Type>(store.getTensorType().getElementType()) &&
         store.getOffset().strideAlong(product.getDomain().size() - 1) == 1;
}

StoreOp findSummedStore(StoreOp moment) {
  for (StoreOp store : moment->getBlock()->getOps<StoreOp>()) {
    // `--graph-check-narrowing` puts a check in front of the store.
    auto check = store.getValue().getDefiningOp<CheckOp>();
    if (llvm::is_contained({store.getValue(), check ? check.getValue() : nullptr},
                           moment.getValue()) &&
        store->isBeforeInBlock(moment) && canHaveMoments(store))
      return store;
  }
  return nullptr;
}

SmallVector<StoreOp, 2> getMomentStores(Block &body) {
  return llvm::filter_to_vector<2>(body.getOps<StoreOp>(), std::mem_fn(&StoreOp::getMoment));
}

LogicalResult verifyMoment(StoreOp store) {
  if (store.getMoment() > 2 || !store.getTensorType().getElementType().isF32())
    return store.emitOpError("can store only moment 1 or 2, and only as f32");
  if (!findSummedStore(store))
    return store.emitOpError("needs a product that has stored the same value, in contiguous rows");
  unsigned m = cast<Product>(store->getParentOp()).getBatch().size();
  auto inRow = [&](int row) {
    return store.getOffset().substituteCoordinate(m, pieceRows * Dim::coordinate(m) + row);
  };
  if (store.getExtra() || !store.getAddress().isUnconditional() || inRow(0) != inRow(pieceRows - 1))
    return store.emitOpError("needs one offset for all rows of a piece, and no condition");
  return success();
}

} // namespace warpsmith::graph
