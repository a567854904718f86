// `--graph-merge-segments`. A segment is a piece of a product's row that a rows op takes as a row.

#include "passes/graph/Passes.h"
#include "passes/graph/rewrite/Accesses.h"
#include "passes/graph/rewrite/Draft.h"

using namespace mlir;

namespace warpsmith::graph {

#define GEN_PASS_DEF_MERGESEGMENTS
#include "passes/graph/Passes.h.inc"

namespace {

/// A product and a rows op, of which one reads what the other stores.
class SegmentMerger {
public:
  SegmentMerger(Product product, RowsOp rows, const Ranges &symbols)
      : product(product), rows(rows), ranges(symbols.withDomain(product.getDomain())),
        segment(rows.getDomain().back().getConstant().value_or(0)),
        productIsFirst(product->isBeforeInBlock(rows)),
        first(cast<OpKind>(productIsFirst ? *product : *rows)),
        second(cast<OpKind>(productIsFirst ? *rows : *product)) {}

  bool canMerge() {
    return hasSegments() &&
           llvm::all_of(first->getResults(), [&](OpResult result) { return canHandOver(result); });
  }

  Product merge() {
    SmallVector<std::pair<LoadOp, StoreOp>> handedOver;
    for (OpResult result : first->getResults())
      for (LoadOp load : findLoads(second, result))
        handedOver.emplace_back(load, storeOf(result));
    cutIntoSegments();
    for (auto [load, store] : handedOver)
      load.replaceAllUsesWith(store.getValue());

    Draft merged(product);
    Draft other(rows);
    merged.adoptLoads(other);
    llvm::append_range(merged.sources, other.sources);

    merged.resultTypes.clear();
    SmallVector<Value> kept;
    keepResults(product, *merged.body, merged, kept);
    keepResults(rows, *other.body, merged, kept);
    merged.body->getOperations().splice(productIsFirst ? merged.body->end() : merged.body->begin(),
                                        other.body->getOperations());
    return cast<Product>(*std::move(merged).replace({first, second}, kept));
  }

private:
  bool hasSegments() {
    auto clashes = [&](RowReduceOp other) {
      uint64_t length = other.getSegment();
      return length != segment && std::min(length, segment) != shortestSegment;
    };
    return isSegmentLength(segment) && product.getN().knownDivisor() % segment == 0 &&
           warpsmith::product(rows.getDomain()) == warpsmith::product(product.getDomain()) &&
           !rows.getInPlace() && !rows.getBody()->getOps<RowReduceOp>().empty() &&
           llvm::none_of(product.getBody()->getOps<RowReduceOp>(), clashes);
  }

  /// An expression of `op`, over the product's coordinates.
  Dim translate(Operation *op, const Dim &expression) {
    if (op == product)
      return ranges.simplify(expression);
    Dims point = delinearize(rowMajor(product.getDomain()), rows.getDomain(), ranges);
    return ranges.simplify(expression.substituteCoordinates(point));
  }

  StoreOp storeOf(OpResult result) {
    return findOnlyStore(*first.getBody(), result.getResultNumber());
  }

  /// Whether nothing needs the result earlier, and the second op reads it where it is computed.
  bool canHandOver(OpResult result) {
    if (llvm::any_of(result.getUsers(),
                     [&](Operation *user) { return user->isBeforeInBlock(second); }))
      return false;
    SmallVector<MatrixAttr> factors = product.getBs();
    BlocksAttr blocks = product.getBlocksAttr();
    factors.append({product.getA(), blocks ? blocks.getLeftScales() : nullptr});
    if (llvm::any_of(factors, [&](MatrixAttr m) { return m && tensorOf(product, m) == result; }))
      return false;
    StoreOp store = storeOf(result);
    return llvm::all_of(findLoads(second, result), [&](LoadOp load) {
      return store && isPlain(load.getAddress()) &&
             translate(first, store.getOffset()) == translate(second, load.getOffset());
    });
  }

  /// Moves the rows op's code to the product's domain. Its stores for each row go to the first
  /// point of each segment.
  void cutIntoSegments() {
    RowUniformity uniformity(rows);
    rewriteExpressions(*rows.getBody(), [&](const Dim &dim) { return translate(rows, dim); });
    for (RowReduceOp reduce : rows.getBody()->getOps<RowReduceOp>())
      reduce.setSegment(segment);
    for (StoreOp store : rows.getBody()->getOps<StoreOp>()) {
      if (!uniformity.isRowUniform(store))
        continue;
      Dims guards(store.getGuards());
      guards.push_back(-mod(coordinatesOf(product.getDomain()).back(), int64_t(segment)));
      store.setWhereAttr(sym::DimsAttr::get(store.getContext(), guards));
    }
  }

  /// Gives `merged` the results of `op` that anything else uses, and drops the other stores.
  void keepResults(Operation *op, Block &body, Draft &merged, SmallVectorImpl<Value> &kept) {
    SmallVector<std::optional<unsigned>> numbers(op->getNumResults());
    for (auto [result, number] : llvm::zip_equal(op->getResults(), numbers)) {
      if (llvm::all_of(result.getUsers(), [&](Operation *user) { return user == second; }))
        continue;
      number = kept.size();
      kept.push_back(result);
      merged.resultTypes.push_back(result.getType());
    }
    for (StoreOp store : llvm::make_early_inc_range(body.getOps<StoreOp>())) {
      if (std::optional<unsigned> number = numbers[store.getTensor()])
        store.setTensor(*number);
      else
        store.erase();
    }
  }

  Product product;
  RowsOp rows;
  Ranges ranges;
  uint64_t segment;
  bool productIsFirst;
  OpKind first, second;
};

/// The merged product, or null.
Product mergeNeighbour(Product product, const Ranges &ranges) {
  SmallVector<Operation *> neighbours(product->getUsers());
  for (Value operand : product->getOperands())
    neighbours.push_back(operand.getDefiningOp());
  for (Operation *neighbour : neighbours)
    if (auto rows = dyn_cast_if_present<RowsOp>(neighbour))
      if (SegmentMerger merger(product, rows, ranges); merger.canMerge())
        return merger.merge();
  return nullptr;
}

struct MergeSegments : impl::MergeSegmentsBase<MergeSegments> {
  void rewrite(Block &body, const Ranges &ranges) override {
    for (Product product : llvm::to_vector(body.getOps<Product>()))
      while (product && product.isQuantized())
        product = mergeNeighbour(product, ranges);
  }
};

} // namespace
} // namespace warpsmith::graph
