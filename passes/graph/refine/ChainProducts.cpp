// `--graph-chain-products`. A 1x1 convolution is a plain product, and is mostly bound by memory.
// Joined to the product before it, it takes its left factor from registers.

#include "dialects/graph/Constants.h"
#include "passes/graph/Passes.h"
#include "passes/graph/fusion/Plan.h"
#include "passes/graph/rewrite/Accesses.h"

using namespace mlir;

namespace warpsmith::graph {

#define GEN_PASS_DEF_CHAINPRODUCTS
#include "passes/graph/Passes.h.inc"

namespace {

/// Of a result, the most columns that a thread can hold its share of beside other sums.
constexpr int64_t narrow = 192;

/// One product of 16-bit factors and constant weights. Only pointwise work follows it, or if it is
/// the last, reductions of narrow rows.
bool isLink(Product op, bool isLast) {
  auto fits = [&](Operation &scalar) {
    if (auto reduce = dyn_cast<RowReduceOp>(scalar))
      return isLast && !reduce.getSegment() && op.getN().constantTerm() <= narrow;
    return isScalarArithmetic(scalar) || isa<IndexOp, LoadOp, StoreOp>(scalar);
  };
  return op && op.getBatch().empty() && op.getBs().size() == 1 && !op.getPrologue() &&
         op.getFactorType().isFloat(16) && !op.isQuantized() && !op.getGroupsAttr() &&
         tensorOf(op, op.getBs().front()).getDefiningOp<ConstantOp>() && op.getN().isConstant() &&
         op.getDepth().isConstant() && llvm::all_of(*op.getBody(), fits);
}

/// Whether all that `first` stores is the left factor of `second`, which has no other reader.
bool feeds(Product first, Product second) {
  MatrixAttr a = second.getA();
  StoreOp store = findOnlyStore(*first.getBody(), 0);
  return first->getNumResults() == 1 && first->hasOneUse() && store &&
         store.getOffset() == rowMajor(first.getDomain()) &&
         findLoads(second, first->getResult(0)).empty() &&
         first.getFactorType() == second.getFactorType() && !a.getWindow() && a.getOffset() == 0 &&
         a.getRowStride() == first.getN() && a.getColumnStride() == 1 &&
         first.getM() == second.getM() && first.getN() == second.getDepth();
}

/// A block makes whole rows, so a thread must have room for its share of one of the two results,
/// and the rows alone must fill the card.
bool pays(Product first, Product second, const Ranges &ranges) {
  constexpr int64_t fewestRows = 16384, typicalExtent = 32, unit = 8;
  int64_t between = first.getN().constantTerm(), columns = second.getN().constantTerm();
  return std::min(between, columns) <= narrow && between % unit == 0 && columns % unit == 0 &&
         getTypicalValue(first.getM(), ranges, typicalExtent) >= fewestRows;
}

void chain(Product first, Product second) {
  Draft before(first), merged(second);
  merged.adoptLoads(before);
  merged.sources.insert(merged.sources.begin(), first.getLoc());
  for (Draft::Matrix &matrix : before.factors)
    matrix.operand = merged.addOperand(before.operands[matrix.operand]);
  merged.factors.front() = before.factors.front();
  merged.chain = {before.depth, before.factors.back()};
  merged.takePrologue(std::move(before.body));
  std::move(merged).replace({first, second}, second->getResults());
}

struct ChainProducts : impl::ChainProductsBase<ChainProducts> {
  void rewrite(Block &body, const Ranges &ranges) override {
    auto products = llvm::to_vector(body.getOps<Product>());
    if (llvm::none_of(products, [](Product op) { return op.getA().getWindow(); }))
      return;
    for (Product second : products) {
      auto first = tensorOf(second, second.getA()).getDefiningOp<Product>();
      if (isLink(first, /*isLast=*/false) && isLink(second, /*isLast=*/true) &&
          feeds(first, second) && pays(first, second, ranges))
        chain(first, second);
    }
  }
};

} // namespace
} // namespace warpsmith::graph
