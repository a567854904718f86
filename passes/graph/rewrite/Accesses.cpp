#include "passes/graph/rewrite/Accesses.h"

using namespace mlir;

namespace warpsmith::graph {

SmallVector<LoadOp> findLoads(Operation *op, Value tensor) {
  SmallVector<LoadOp> loads;
  op->walk([&](LoadOp load) {
    if (op->getOperand(load.getTensor()) == tensor)
      loads.push_back(load);
  });
  return loads;
}

SmallVector<Operation *> findOpsBehind(Operation *op) {
  SetVector<Operation *> needed;
  needed.insert(op);
  for (size_t next = 0; next < needed.size(); ++next)
    for (Value operand : needed[next]->getOperands())
      needed.insert(operand.getDefiningOp());
  SmallVector<Operation *> ops = needed.takeVector();
  llvm::sort(ops, std::mem_fn(&Operation::isBeforeInBlock));
  return ops;
}

StoreOp findOnlyStore(Block &body, unsigned result) {
  auto stores = llvm::filter_to_vector(body.getOps<StoreOp>(),
                                       [&](StoreOp store) { return store.getTensor() == result; });
  return stores.size() == 1 && isPlain(stores[0].getAddress()) ? stores[0] : nullptr;
}

bool isHandedOver(OpKind first, OpKind second) {
  return llvm::all_of(first->getResults(), [&](OpResult result) {
    StoreOp store = findOnlyStore(*first.getBody(), result.getResultNumber());
    return store && result.hasOneUse() && *result.user_begin() == second &&
           llvm::all_of(findLoads(second, result), [&](LoadOp load) {
             return isPlain(load.getAddress()) && load.getOffset() == store.getOffset();
           });
  });
}

bool isPointwise(RowsOp op) {
  return op && !op.getInPlace() && !RowUniformity(op).storesPerRow() &&
         llvm::none_of(*op.getBody(), llvm::IsaPred<RowReduceOp, RowScanOp>);
}

bool convolvesImages(Block &body) {
  return llvm::any_of(body.getOps<Product>(), [](Product op) {
    WindowAttr window = op.getA().getWindow();
    return window && window.getAxes().size() > 1;
  });
}

void addGuards(Block &block, ArrayRef<Dim> guards, function_ref<bool(Operation *)> wanted) {
  auto guard = [&](auto access) {
    if (guards.empty() || (wanted && !wanted(access)))
      return;
    Dims all(guards);
    llvm::append_range(all, access.getGuards());
    access.setWhereAttr(sym::DimsAttr::get(access.getContext(), all));
  };
  llvm::for_each(block.getOps<LoadOp>(), guard);
  llvm::for_each(block.getOps<StoreOp>(), guard);
  llvm::for_each(block.getOps<CheckOp>(), guard);
}

} // namespace warpsmith::graph
