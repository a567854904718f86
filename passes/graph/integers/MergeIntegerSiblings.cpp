// The projections of an 8-bit model each have scales and zero points of their own. Where they go
// through equal maps, one map does that for the joined product, with those numbers by column.

#include "dialects/graph/Checks.h"
#include "dialects/graph/Constants.h"
#include "dialects/graph/Control.h"
#include "passes/graph/fusion/Siblings.h"
#include "passes/graph/rewrite/IndexMaps.h"
#include "passes/graph/simplify/Rewrites.h"

using namespace mlir;

namespace warpsmith::graph {
namespace {

/// A product, and the maps that have joined the merged one so far.
struct Sibling {
  DotOp dot;
  OwnWeights weights;
  /// The views and maps from the product on, each the only user of the one before.
  SmallVector<Operation *> chain;
  /// Whether the elements are still in the product's order.
  bool isInOrder = true;

  Value end() { return (chain.empty() ? dot.getOperation() : chain.back())->getResult(0); }
  Dim width() { return shapeOf(dot)[1]; }

  /// Follows reshapes and transposes. Null unless a map is then the only reader.
  MapOp findNextMap() {
    while (end().hasOneUse() && isa<ReshapeOp, TransposeOp>(*end().user_begin())) {
      chain.push_back(*end().user_begin());
      isInOrder &= isa<ReshapeOp>(chain.back());
    }
    return end().hasOneUse() ? dyn_cast<MapOp>(*end().user_begin()) : nullptr;
  }
};

bool haveSameBody(MapOp a, MapOp b) {
  return OperationEquivalence::isRegionEquivalentTo(&a.getRegion(), &b.getRegion(),
                                                    OperationEquivalence::IgnoreLocations);
}

/// The simplifier takes a zero point of 0 into a map's body. If that is all by which `map` differs
/// from `model`, this makes it an operand again.
void restoreZeroPoint(MapOp map, MapOp model) {
  TensorBuilder builder(map.getLoc(), map);
  for (auto [number, operand] : llvm::enumerate(model.getInputs())) {
    if (map.getNumOperands() + 1 != model.getNumOperands() || !elementTypeOf(operand).isInteger(8))
      continue;
    Array zero = Array::zeros(elementTypeOf(operand), {});
    Value zeros = builder.broadcast(zero.toConstant(builder, map.getLoc()), shapeOf(map));
    auto inputs = llvm::to_vector_of<Value>(map.getInputs());
    inputs.insert(inputs.begin() + number, zeros);
    auto trial = cast<MapOp>(builder.clone(*model));
    trial->setOperands(inputs);
    simplifyMap(builder, trial, {{zeros, zero.elements[0]}}, /*readsInputs=*/true);
    if (haveSameBody(trial, map) && llvm::equal(trial.getInputs(), map.getInputs())) {
      map->setOperands(inputs);
      map.getRegion().takeBody(OwningOpRef<MapOp>(model.clone())->getRegion());
    }
    trial.erase();
  }
}

/// What the siblings' maps take for one argument, other than their products.
struct Side {
  SmallVector<Value, 3> sources;
  /// Otherwise each has one element, or one for each of its columns.
  bool isByRow = false;
};

struct Step {
  MapOp map;
  /// One for each argument. That of the product is empty.
  SmallVector<Side> sides;
};

class Merger {
public:
  explicit Merger(MutableArrayRef<Sibling> siblings)
      : siblings(siblings), first(siblings.front().dot), builder(first.getLoc(), first) {}

  /// The joined weights, or null.
  ConstantOp run() {
    while (addStep()) {
    }
    // Such work joins a product of its own, but would take a kernel after a slice.
    auto hasMoreWork = [](Sibling &sibling) {
      return llvm::any_of(sibling.end().getUsers(), [](Operation *user) {
        return !isa<DotOp>(user) && !isView(user) &&
               !(isa<MapOp>(user) && user->getNumOperands() == 1 &&
                 llvm::all_of(user->getUsers(), llvm::IsaPred<DotOp>));
      });
    };
    for (Sibling &sibling : siblings)
      sibling.findNextMap();
    return steps.empty() || llvm::any_of(siblings, hasMoreWork) ? nullptr : merge();
  }

private:
  bool addStep() {
    auto maps = llvm::map_to_vector(siblings, std::mem_fn(&Sibling::findNextMap));
    if (llvm::is_contained(maps, nullptr))
      return false;
    for (MapOp map : maps)
      for (MapOp model : maps)
        restoreZeroPoint(map, model);
    auto isAlike = [&](MapOp map) {
      return getChecks(map).empty() && areInOneStage(first, map) &&
             elementTypeOf(map) == elementTypeOf(maps.front()) && haveSameBody(map, maps.front());
    };
    if (!llvm::all_of(maps, isAlike))
      return false;
    Step step{maps.front()};
    for (auto [number, operand] : llvm::enumerate(step.map.getInputs())) {
      Side &side = step.sides.emplace_back();
      bool isProduct = operand == siblings.front().end();
      for (auto [sibling, map] : llvm::zip_equal(siblings, maps))
        if (isProduct ? map.getOperand(number) != sibling.end()
                      : elementTypeOf(map.getOperand(number)) != elementTypeOf(operand) ||
                            !addSource(side, sibling, map.getOperand(number)))
          return false;
    }
    steps.push_back(step);
    for (auto [sibling, map] : llvm::zip_equal(siblings, maps))
      sibling.chain.push_back(map);
    return true;
  }

  bool addSource(Side &side, Sibling &sibling, Value operand) {
    auto spread = operand.getDefiningOp<BroadcastOp>();
    Value source = spread ? spread.getInput() : operand;
    Dim count = typeOf(source).getNumElements();
    bool hasColumns = sibling.isInOrder && shapeOf(operand).back() == sibling.width();
    bool isByColumn = count == 1 || (hasColumns && count == sibling.width() &&
                                     shapeOf(source).back() == sibling.width());
    if (side.sources.empty())
      side.isByRow = !isByColumn;
    side.sources.push_back(source);
    bool isByRow = hasColumns && rankOf(source) && shapeOf(source).back() == 1 &&
                   count == shapeOf(first)[0] && source == side.sources.front();
    return (side.isByRow ? isByRow : isByColumn) && makeAvailable(source);
  }

  /// Moves the few ops that compute a scale in front of the products, unless they need one.
  bool makeAvailable(Value tensor, int depth = 4) {
    Operation *op = tensor.getDefiningOp();
    if (!op || op->isBeforeInBlock(first))
      return true;
    if (depth == 0 || !(isView(op) || isa<ConstantOp, MapOp>(op)) ||
        !llvm::all_of(op->getOperands(), [&](Value x) { return makeAvailable(x, depth - 1); }))
      return false;
    op->moveBefore(first);
    return true;
  }

  Value join(const Side &side) {
    if (side.isByRow)
      return builder.reshape(side.sources.front(), {shapeOf(first)[0], 1});
    auto originals = llvm::map_to_vector(side.sources, [](Value x) { return skipReshapes(x); });
    if (llvm::all_equal(originals) && typeOf(originals.front()).getNumElements() == 1)
      return builder.reshape(originals.front(), {});
    SmallVector<Value> parts;
    for (auto [sibling, source] : llvm::zip_equal(siblings, side.sources))
      parts.push_back(builder.broadcast(builder.reshape(source, typeOf(source).getNumElements()),
                                        sibling.width()));
    Value columns = builder.concat(parts, 0);
    auto isKnown = [](Value x) {
      auto constant = x.getDefiningOp<ConstantOp>();
      return constant && hasData(constant);
    };
    return llvm::all_of(originals, isKnown) ? foldSubgraph(builder, columns.getDefiningOp())
                                            : columns;
  }

  ConstantOp merge() {
    auto sources = llvm::map_to_vector(siblings, [](Sibling &each) { return each.dot.getLoc(); });
    builder.setLoc(builder.getFusedLoc(sources));
    auto [joined, isTransposed] =
        joinWeights(builder, llvm::map_to_vector(siblings, std::mem_fn(&Sibling::weights)));
    Value weights = isTransposed ? builder.transpose(joined) : joined;
    Dims shape{shapeOf(first)[0], shapeOf(weights)[1]};
    SmallVector<SmallVector<Value>> operands;
    for (const Step &step : steps)
      operands.push_back(llvm::map_to_vector(step.sides, [&](const Side &side) {
        return side.sources.empty() ? Value() : builder.broadcast(join(side), shape);
      }));
    Value all = DotOp::create(builder, first.getType().withShape(shape), first.getLhs(), weights);
    for (auto [step, inputs] : llvm::zip_equal(steps, operands)) {
      llvm::replace(inputs, Value(), all);
      Operation *map = builder.clone(*step.map);
      map->setOperands(inputs);
      all = map->getResult(0);
      all.setType(typeOf(all).withShape(shape));
    }

    Dim start;
    for (Sibling &sibling : siblings) {
      Value part = builder.slice(all, shapeOf(sibling.dot), start);
      start += sibling.width();
      for (Operation *view : llvm::make_filter_range(sibling.chain, isView)) {
        Operation *own = OpBuilder(view).clone(*view);
        own->setOperand(0, std::exchange(part, own->getResult(0)));
        part.setType(typeOf(part).withElementType(elementTypeOf(all)));
      }
      sibling.end().replaceAllUsesWith(part);
    }
    return joined;
  }

  MutableArrayRef<Sibling> siblings;
  DotOp first;
  TensorBuilder builder;
  SmallVector<Step> steps;
};

} // namespace

SmallVector<ConstantOp> mergeIntegerSiblings(Block &body) {
  llvm::MapVector<std::tuple<Value, int, Type>, SmallVector<Sibling, 3>> families;
  for (DotOp dot : body.getOps<DotOp>())
    if (auto weights = elementTypeOf(dot).isInteger() ? OwnWeights::of(dot) : std::nullopt)
      families[{dot.getLhs(), weights->isTransposed, elementTypeOf(dot.getRhs())}].push_back(
          {dot, *weights});
  SmallVector<ConstantOp> joined;
  for (auto &[family, siblings] : families)
    if (ConstantOp weights = siblings.size() > 1 ? Merger(siblings).run() : nullptr)
      joined.push_back(weights);
  return joined;
}

} // namespace warpsmith::graph
