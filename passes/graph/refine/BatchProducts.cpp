// `--graph-batch-products`. A diffusion transformer computes each layer's modulation from the same
// few rows, through a *series* of small products. Equal series become one, with a batch axis.

#include "dialects/graph/Caches.h"
#include "dialects/graph/Control.h"
#include "passes/graph/Passes.h"
#include "passes/graph/fusion/Siblings.h"
#include "passes/graph/rewrite/Accesses.h"
#include "passes/graph/rewrite/Draft.h"

using namespace mlir;

namespace warpsmith::graph {

#define GEN_PASS_DEF_BATCHPRODUCTS
#include "passes/graph/Passes.h.inc"

namespace {

/// Each product is the left factor of the next, and has no other use.
using Series = SmallVector<Product, 3>;

/// Whether it is a product of a few rows and its own weights, with one result.
bool isSmall(Product op, const Ranges &ranges) {
  constexpr int64_t fewRows = 64;
  auto isOwnWeights = [&](MatrixAttr matrix) { return bool(getOwnConstant(tensorOf(op, matrix))); };
  return op && op.getBatch().empty() && ranges.bounds(op.getM()).hi <= fewRows &&
         op->getNumResults() == 1 && findOnlyStore(*op.getBody(), 0) && !op.getPrologue() &&
         !op.getBlocksAttr() && !op.getGroupsAttr() && !op.getA().getWindow() &&
         !op->hasAttr(appendsAttr) && llvm::all_of(op.getBs(), isOwnWeights) &&
         op.getBody()->getOps<RowReduceOp>().empty();
}

/// Whether two scalar ops do the same. Checks of one shared tensor may name different nodes, since
/// only the first would be reported.
bool areAlike(Operation &a, Operation &b, const IRMapping &mapping) {
  auto mapped = [&](Value value) { return mapping.lookup(value); };
  if (a.getName() != b.getName() || a.getResultTypes() != b.getResultTypes() ||
      !llvm::equal(llvm::map_range(a.getOperands(), mapped), b.getOperands()))
    return false;
  auto check = dyn_cast<CheckOp>(a);
  if (!check)
    return a.getAttrDictionary() == b.getAttrDictionary();
  auto load = check.getValue().getDefiningOp<LoadOp>();
  return load && getExpressions(&a) == getExpressions(&b) &&
         a.getParentOp()->getOperand(load.getTensor()) ==
             b.getParentOp()->getOperand(load.getTensor());
}

/// Each operand must be shared, or a constant of its own, or else the series' product before it.
bool areAlike(Product a, Product b, bool isFirst) {
  if (a->getName() != b->getName() || a->getAttrDictionary() != b->getAttrDictionary() ||
      a->getOperandTypes() != b->getOperandTypes() || a->getResultTypes() != b->getResultTypes())
    return false;
  for (auto [number, ofA, ofB] : llvm::enumerate(a->getOperands(), b->getOperands())) {
    bool isHandedOn = !isFirst && number == a.getA().getOperand();
    bool areOwn = getOwnConstant(ofA) && getOwnConstant(ofB) && rankOf(ofA) > 0;
    if (!isHandedOn && !areOwn && ofA != ofB)
      return false;
  }
  IRMapping mapping;
  mapping.map(a.getBody()->getArguments(), b.getBody()->getArguments());
  return llvm::equal(*a.getBody(), *b.getBody(), [&](Operation &x, Operation &y) {
    mapping.map(x.getResults(), y.getResults());
    return areAlike(x, y, mapping);
  });
}

bool areAlike(const Series &a, const Series &b) {
  return llvm::equal(a, b, [&](Product x, Product y) { return areAlike(x, y, x == a.front()); });
}

/// The series that start from tensors which other ops read too.
SmallVector<Series> findSeries(Block &body, const Ranges &ranges) {
  SmallVector<Series> all;
  for (Product op : body.getOps<Product>()) {
    if (!isSmall(op, ranges) || tensorOf(op, op.getA()).hasOneUse())
      continue;
    Series &series = all.emplace_back(Series{op});
    while (series.back()->hasOneUse()) {
      auto next = dyn_cast<Product>(*series.back()->user_begin());
      if (!isSmall(next, ranges) || tensorOf(next, next.getA()) != series.back()->getResult(0))
        break;
      series.push_back(next);
    }
  }
  return all;
}

/// One product in place of the first of `layers`, whose left factors are stacked in `left` unless
/// that is null. It has a result for each layer if it `isLast`, and otherwise one for all.
OpKind batch(ArrayRef<Product> layers, Value left, bool isLast) {
  Product first = layers.front();
  int64_t count = std::ssize(layers);
  Dim layer = Dim::coordinate(0);
  TensorBuilder builder(first.getLoc(), first);
  Draft draft(first);
  for (Product op : layers.drop_front())
    draft.sources.push_back(op.getLoc());
  draft.domain.insert(draft.domain.begin(), count);
  Dims point = llvm::to_vector(ArrayRef(coordinatesOf(draft.domain)).drop_front());
  rewriteExpressions(*draft.body, [&](const Dim &dim) { return dim.substituteCoordinates(point); });

  Dims starts(draft.operands.size());
  for (auto [number, operand] : llvm::enumerate(draft.operands)) {
    if (operand == layers.back()->getOperand(number))
      continue;
    starts[number] = layer * typeOf(operand).getNumElements();
    if (left && number == draft.factors[0].operand) {
      operand = left;
      continue;
    }
    auto parts = llvm::map_to_vector(
        layers, [&](Product op) { return op->getOperand(number).getDefiningOp<ConstantOp>(); });
    operand = concatenate(builder, parts, 0);
  }
  for (Draft::Matrix &factor : draft.factors)
    factor.offset += starts[factor.operand];
  for (LoadOp load : draft.body->getOps<LoadOp>())
    load.setOffset(load.getOffset() + starts[load.getTensor()]);

  StoreOp store = findOnlyStore(*draft.body, 0);
  auto type = cast<TensorType>(draft.resultTypes.front());
  OpBuilder inside(store);
  if (isLast) {
    // Were they parts of one tensor, their readers would differ, and could not share kernels.
    draft.resultTypes.assign(count, type);
    for (int64_t own = 0; own < count; ++own)
      StoreOp::create(inside, store.getLoc(), store.getValue(),
                      Address{unsigned(own), store.getOffset(), {}, {layer - own, own - layer}});
    store.erase();
  } else {
    draft.resultTypes = {type.withShape({count, type.getNumElements()})};
    store.setOffset(store.getOffset() + layer * type.getNumElements());
  }
  return std::move(draft).create(builder);
}

void batch(ArrayRef<Series> layers) {
  OpKind batched;
  for (size_t step = 0; step < layers.front().size(); ++step)
    batched = batch(llvm::map_to_vector(layers, [&](const Series &own) { return own[step]; }),
                    batched ? batched->getResult(0) : Value(), step + 1 == layers.front().size());
  for (auto [series, result] : llvm::zip_equal(layers, batched->getResults())) {
    series.back()->getResult(0).replaceAllUsesWith(result);
    for (Product op : llvm::reverse(series))
      op.erase();
  }
}

struct BatchProducts : impl::BatchProductsBase<BatchProducts> {
  void rewrite(Block &body, const Ranges &ranges) override {
    // The last product has a store for each layer.
    constexpr size_t fewestLayers = 3, mostLayers = 64;
    if (llvm::any_of(llvm::make_pointer_range(body), isControl) || convolvesImages(body))
      return;
    SmallVector<SmallVector<Series>> classes;
    for (Series &series : findSeries(body, ranges)) {
      auto *own = llvm::find_if(classes, [&](ArrayRef<Series> layers) {
        return layers.size() < mostLayers && areAlike(layers.front(), series);
      });
      (own == classes.end() ? classes.emplace_back() : *own).push_back(series);
    }
    for (SmallVector<Series> &layers : classes) {
      // The batch goes where the first ends, which is before any reader.
      llvm::sort(layers, [](const Series &a, const Series &b) {
        return a.back()->isBeforeInBlock(b.back());
      });
      if (layers.size() >= fewestLayers)
        batch(layers);
    }
  }
};

} // namespace
} // namespace warpsmith::graph
