// `--graph-group-experts`. The rows stay sorted from one product to the next that has the same
// choices, so an expert's activation stays in the epilogue of its first product.

#include "dialects/graph/Model.h"
#include "passes/graph/Passes.h"
#include "passes/graph/experts/ChosenProduct.h"
#include "passes/graph/experts/Routing.h"
#include "passes/graph/experts/Selection.h"

#include <deque>

using namespace mlir;

namespace warpsmith::graph {

#define GEN_PASS_DEF_GROUPEXPERTS
#include "passes/graph/Passes.h.inc"

namespace {

/// The matrices of all groups, side by side.
Value joinGroups(TensorBuilder &builder, Value stack) {
  return builder.transpose(builder.reshapeAxes(stack, 0, 2, {product(shapeOf(stack).drop_back())}));
}

/// The products that share their choices.
class Mixture {
public:
  Mixture(TensorBuilder &builder, const ChosenProduct &first, const Ranges &symbols)
      : builder(builder), symbols(symbols), choices(first.choices), groups(shapeOf(first.stack)[0]),
        routing(builder, choices, groups.constantTerm(), symbols),
        sorted(symbols, std::bind_front(&Mixture::sortLeaf, this)) {}

  bool takes(const ChosenProduct &product) const {
    return shapeOf(product.stack)[0] == groups && areSameChoices(choices, product.choices, symbols);
  }

  void replace(Value result, const ChosenProduct &product) {
    Dim rows = shapeOf(choices)[0], width = shapeOf(product.stack)[1];
    Value left = sorted.apply(builder, product.rows);
    Value right = joinGroups(builder, product.stack);
    Value all =
        DotOp::create(builder, typeOf(result).withShape({rows, groups * width}), left, right);
    all = builder.reshape(all, {rows, groups, width});
    Value unsorted = routing.unsort(builder, keepOwnColumns(all, 0, 1, width));
    result.replaceAllUsesWith(builder.reshape(unsorted, shapeOf(result)));
    products[unsorted] = all;
    sorted.passThroughMapsAfter(unsorted);
  }

  /// Moves the rounding of each result in front of its way back, which then reads fewer bytes.
  void roundWhileSorted() {
    for (Value result : products.keys()) {
      Value last = result;
      auto isWide = [&] { return elementTypeOf(last) == elementTypeOf(result); };
      while (isWide() && last.hasOneUse() && isa<MapOp, ReshapeOp>(*last.user_begin()))
        last = last.user_begin()->getResult(0);
      if (elementTypeOf(last).getIntOrFloatBitWidth() != 16 || !elementTypeOf(result).isF32())
        continue;
      auto uses = llvm::to_vector(llvm::make_pointer_range(last.getUses()));
      builder.setInsertionPointAfterValue(last);
      // What `sorted` has made may come later in the block.
      Selection fresh(symbols, std::bind_front(&Mixture::sortLeaf, this));
      fresh.passThroughMapsAfter(result);
      Value rounded = fresh.apply(builder, builder.reshape(last, shapeOf(result)));
      rounded = builder.reshape(routing.unsort(builder, rounded), shapeOf(last));
      for (OpOperand *use : uses)
        use->set(rounded);
    }
  }

private:
  /// `all` is `[rows, groups, width]`.
  Value keepOwnColumns(Value all, int64_t first, int64_t step, const Dim &count) {
    Dims shape{shapeOf(all)[0], count};
    Value some = SliceOp::create(builder, typeOf(all).withShape({shape[0], groups, count}), all,
                                 Dims{0, 0, first}, Extents{1, 1, step});
    Value own = builder.broadcast(builder.reshape(routing.getGroups(), {shape[0], 1}), shape);
    return GatherOp::create(builder, shape, some, {{.axis = 0}, {own}, {.axis = 1}});
  }

  /// Evenly spaced columns of a product, such as its gates, are kept by themselves.
  Value sortLeaf(Value matrix, const TensorElement &source) {
    Value all = products.lookup(source.tensor);
    if (!all || source.index[0] != coordinatesOf(shapeOf(matrix))[0])
      return routing.sort(builder, matrix);
    int64_t first = source.index[1].constantTerm(), step = (source.index[1] - first).knownDivisor();
    if (step == 0 || source.index[1] != first + step * Dim::coordinate(1) ||
        shapeOf(all).back().constantTerm() % step != 0)
      return routing.sort(builder, matrix);
    return keepOwnColumns(all, first, step, shapeOf(matrix)[1]);
  }

  TensorBuilder &builder;
  const Ranges &symbols;
  Value choices;
  Dim groups;
  Routing routing;
  Selection sorted;
  /// For each result in the given order of rows, the sorted rows' product with all groups.
  llvm::MapVector<Value, Value> products;
};

/// A few rows of f32 meet small matrices faster by plain arithmetic than on tensor cores, and with
/// no sort. But constant weights must stay in a product, to be quantised or made narrower.
bool isTiny(const ChosenProduct &product, const Ranges &ranges) {
  constexpr int64_t mostRows = 4, mostProducts = 2'500'000;
  Dim rows = shapeOf(product.choices)[0];
  return elementTypeOf(product.stack).isF32() && isa<BlockArgument>(skipViews(product.stack)) &&
         ranges.provablyLessOrEqual(rows, mostRows) &&
         ranges.provablyLessOrEqual(rows * shapeOf(product.stack)[1] * shapeOf(product.stack)[2],
                                    mostProducts);
}

/// Weights that are computed in each run would be computed for all groups, and not only for those
/// that the rows choose.
bool pays(TensorBuilder &builder, const ChosenProduct &product, const Ranges &ranges) {
  return !skipViews(product.stack).getDefiningOp<MapOp>() ||
         matchDequantization(joinGroups(builder, product.stack), 0, ranges) ||
         ranges.provablyLessOrEqual(shapeOf(product.stack)[0], shapeOf(product.choices)[0]);
}

struct GroupExperts : impl::GroupExpertsBase<GroupExperts> {
  void rewrite(Block &body, const Ranges &ranges) override {
    auto isStack = [](GatherOp gather) { return rankOf(gather.getSource()) == 3; };
    if (llvm::none_of(body.getOps<GatherOp>(), isStack))
      return;
    TensorBuilder builder(getOperation().getLoc(), &getContext());
    std::deque<Mixture> mixtures;
    for (Operation *op : llvm::to_vector(llvm::make_pointer_range(body))) {
      std::optional<ChosenProduct> product = ChosenProduct::match(op, ranges);
      builder.setInsertionPoint(op);
      builder.setLoc(op->getLoc());
      if (!product || isTiny(*product, ranges) || !pays(builder, *product, ranges))
        continue;
      if (mixtures.empty() || !mixtures.back().takes(*product))
        mixtures.emplace_back(builder, *product, ranges);
      mixtures.back().replace(op->getResult(0), *product);
    }
    for (Mixture &mixture : mixtures)
      mixture.roundWhileSorted();
    eraseDeadOps(body);
  }
};

} // namespace
} // namespace warpsmith::graph
