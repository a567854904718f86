// Recognises attention among primitives: a product, pointwise work on its result, a softmax along
// the last axis, and a second product. Of all that lies between, only the log-sum-exp of the scores
// may be used anywhere else.

#include "dialects/graph/Model.h"
#include "passes/graph/fusion/Plan.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace warpsmith::graph {
namespace {

// The ops between the products

using OpSet = llvm::SetVector<Operation *>;

/// The emitter recurses through them.
constexpr size_t maxInteriorOps = 100;

/// Only a latent tensor that is both K and V may be wider than other heads.
bool haveHeadSizes(DotOp first, DotOp second) {
  bool isLatent = elementTypeOf(second.getRhs()).isFloat(16) &&
                  skipViews(first.getRhs()) == skipViews(second.getRhs()) &&
                  skipViews(first.getRhs()) != skipViews(first.getLhs()) &&
                  product(shapeOf(skipViews(second.getRhs()))) ==
                      shapeOf(second).front() * product(shapeOf(second.getRhs()).take_back(2));
  auto fits = [&](const Dim &size) {
    return size.getConstant().value_or(INT64_MAX) <=
           (isLatent ? AttentionOp::maxLatentSize : AttentionOp::maxHeadSize);
  };
  return fits(shapeOf(first.getLhs()).back()) && fits(shapeOf(second).back());
}

/// `op` and all that depends on it, as far as they come before `second`. Absent unless they are
/// views and maps that can go after it instead.
std::optional<OpSet> findOpsToDelay(Operation *op, DotOp second) {
  OpSet early;
  if (op->isBeforeInBlock(second))
    early.insert(op);
  for (size_t next = 0; next < early.size(); ++next)
    for (Operation *user : early[next]->getUsers()) {
      if (user->getBlock() == op->getBlock() && second->isBeforeInBlock(user))
        continue;
      if (user->getBlock() != op->getBlock() || (!isView(user) && !isa<MapOp>(user)))
        return std::nullopt;
      early.insert(user);
    }
  return early;
}

/// The log-sum-exp of the scores, if one follows from `first` and `second` does not need it.
LogSumExp findLogSumExp(DotOp first, Softmax &softmax, DotOp second) {
  OpSet reached;
  reached.insert(first);
  for (size_t next = 0; next < std::min(reached.size(), maxInteriorOps); ++next) {
    auto map = dyn_cast<MapOp>(reached[next]);
    if (std::optional<LogSumExp> found = map ? matchLogSumExp(map, softmax) : std::nullopt)
      return findOpsToDelay(map, second) ? *found : LogSumExp();
    reached.insert_range(llvm::make_filter_range(
        reached[next]->getUsers(), llvm::IsaPred<MapOp, ReshapeOp, ReduceOp, BroadcastOp>));
  }
  return {};
}

/// All ops from `first` to just before `second` and `logSumExp`, if they are those of an attention.
std::optional<OpSet> collectInterior(DotOp first, const Softmax &softmax, DotOp second,
                                     Operation *logSumExp) {
  OpSet interior;
  interior.insert(first);
  for (size_t next = 0; next < interior.size(); ++next)
    for (OpOperand &use : interior[next]->getUses()) {
      Operation *user = use.getOwner();
      if (&use == &second.getLhsMutable() || user == logSumExp)
        continue;
      if (next > maxInteriorOps || (!keepsRows(user) && !llvm::is_contained(softmax.rowOps, user)))
        return std::nullopt;
      interior.insert(user);
    }
  return interior;
}

/// The products that the scores are a pointwise function of.
SmallVector<DotOp> findProductsAbove(Value scores) {
  SmallVector<DotOp> products;
  llvm::SetVector<Value> seen;
  seen.insert(scores);
  for (size_t next = 0; next < seen.size(); ++next) {
    Operation *op = seen[next].getDefiningOp();
    if (keepsRows(op))
      seen.insert_range(op->getOperands());
    else if (auto dot = dyn_cast_if_present<DotOp>(op))
      products.push_back(dot);
  }
  return products;
}

// Scales

/// The constant by which an op multiplies its only operand, if that is all it does.
std::optional<double> getScale(Operation *op) {
  if (!keepsRows(op) || op->getNumOperands() != 1)
    return std::nullopt;
  auto map = dyn_cast<MapOp>(op);
  if (!map || isa<BlockArgument>(map.getYielded()))
    return 1;
  return getModerateScale(map.getYielded().getDefiningOp());
}

/// Makes `use`, which sees `map` through views, see `source` through the same views.
void bypass(OpOperand &use, MapOp map, Value source) {
  Operation *view = use.get().getDefiningOp();
  if (view == map)
    return use.set(source);
  Operation *copy = OpBuilder(view).clone(*view);
  use.set(copy->getResult(0));
  bypass(copy->getOpOperand(0), map, source);
}

TensorElement pointOf(Value tensor) { return {tensor, coordinatesOf(shapeOf(tensor))}; }

/// Gathers the scalings of Q, of K and of their product.
void foldScales(Attention &attention, const Ranges &symbols) {
  auto take = [&](Operation *op) {
    constexpr double limit = 1e12;
    double scale = attention.scale * getScale(op).value_or(0);
    bool fits = 1 / limit < scale && scale < limit;
    attention.scale = fits ? scale : attention.scale;
    return fits;
  };
  for (OpOperand &factor : attention.product->getOpOperands()) {
    TensorElement source =
        skipViews(pointOf(factor.get()), symbols.withDomain(shapeOf(factor.get())));
    auto map = source.tensor.getDefiningOp<MapOp>();
    if (map && map.getNumOperands() == 1 && map.getOperand(0).getType() == map.getType() &&
        take(map))
      bypass(factor, map, map.getOperand(0));
  }
  attention.scaled = attention.product;
  while (attention.scaled.hasOneUse() && take(*attention.scaled.user_begin()))
    attention.scaled = attention.scaled.user_begin()->getResult(0);
}

// Valid lengths

/// `key < length ? kept : fill`
struct Padding {
  MapOp map;
  Value kept;
  TensorElement length;
};

std::optional<Padding> matchPadding(TensorElement element, const Dim &key, double fill,
                                    const Ranges &ranges) {
  element = skipViews(element, ranges);
  auto map = element.tensor.getDefiningOp<MapOp>();
  auto select = map ? map.getYielded().getDefiningOp<arith::SelectOp>() : nullptr;
  FloatAttr other;
  if (!select || !tensorOf(select.getCondition()) || !tensorOf(select.getTrueValue()) ||
      !matchPattern(select.getFalseValue(), m_Constant(&other)) || other.getValueAsDouble() != fill)
    return std::nullopt;

  TensorElement condition = skipViews({tensorOf(select.getCondition()), element.index}, ranges);
  auto test = condition.tensor.getDefiningOp<MapOp>();
  auto less = test ? test.getYielded().getDefiningOp<arith::CmpIOp>() : nullptr;
  if (!less || less.getPredicate() != arith::CmpIPredicate::slt || !tensorOf(less.getLhs()) ||
      !tensorOf(less.getRhs()))
    return std::nullopt;
  TensorElement position = skipViews({tensorOf(less.getLhs()), condition.index}, ranges);
  TensorElement length = skipViews({tensorOf(less.getRhs()), condition.index}, ranges);
  auto isPerBatch = [&](const Dim &at) {
    return at.coordinateCount() + 2 <= ranges.domain().size();
  };
  if (!position.tensor.getDefiningOp<IotaOp>() || position.index[0] != key ||
      !elementTypeOf(length.tensor).isSignlessInteger(64) ||
      !llvm::all_of(length.index, isPerBatch))
    return std::nullopt;
  return Padding{map, tensorOf(select.getTrueValue()), length};
}

/// The kernel leaves a cache's unused rows alone, so V needs no cleared copy.
void findValidLengths(Attention &attention, DotOp second, const DenseSet<Operation *> &interior,
                      const Ranges &symbols) {
  Value probabilities = second.getLhs(), v = second.getRhs();
  unsigned last = rankOf(v) - 1;
  if (shapeOf(attention.scores) != shapeOf(probabilities))
    return;
  std::optional<Padding> keys = matchPadding(pointOf(attention.scores), Dim::coordinate(last),
                                             -INFINITY, symbols.withDomain(shapeOf(probabilities)));
  if (!keys || keys->map != attention.scores.getDefiningOp() ||
      !interior.contains(keys->kept.getDefiningOp()) ||
      keys->length.tensor.getDefiningOp<ExtentOp>())
    return;
  attention.scores = keys->kept;
  attention.lengths = keys->length.tensor;
  attention.lengthOffset = linearize(keys->length.index, shapeOf(attention.lengths));

  std::optional<Padding> values =
      matchPadding(pointOf(v), Dim::coordinate(last - 1), 0, symbols.withDomain(shapeOf(v)));
  if (values && values->length == keys->length && values->kept.getType() == values->map.getType())
    bypass(second.getRhsMutable(), values->map, values->kept);
}

void matchAttention(DotOp second, Attentions &found) {
  Type type = elementTypeOf(second.getLhs());
  if (!isa<Float16Type, BFloat16Type, Float32Type>(type))
    return;
  std::optional<Softmax> softmax = matchSoftmax(second);
  if (!softmax)
    return;
  for (DotOp first : findProductsAbove(softmax->scores)) {
    if (found.byOutput.contains(first) || elementTypeOf(first.getLhs()) != type ||
        !haveHeadSizes(first, second) ||
        shapeOf(first).take_back(2) != shapeOf(second.getLhs()).take_back(2))
      continue;
    LogSumExp logSumExp = findLogSumExp(first, *softmax, second);
    std::optional<OpSet> interior = collectInterior(first, *softmax, second, logSumExp.map);
    if (!interior)
      continue;
    found.byOutput[second] = {.product = first,
                              .scores = softmax->scores,
                              .zeroesDeadRows = softmax->zeroesDeadRows,
                              .zeroesNanRows = softmax->zeroesNanRows,
                              .logSumExp = logSumExp};
    if (logSumExp.map)
      found.outputsByLogSumExp[logSumExp.map] = second;
    found.interior.insert_range(*interior);
    return;
  }
}

} // namespace

Attentions findAttentions(Block &body) {
  Attentions found;
  for (DotOp dot : body.getOps<DotOp>())
    matchAttention(dot, found);
  return found;
}

void absorbScalesAndLengths(Block &body, const Ranges &ranges, Attentions &attentions) {
  for (DotOp dot : body.getOps<DotOp>())
    if (auto found = attentions.byOutput.find(dot); found != attentions.byOutput.end()) {
      foldScales(found->second, ranges);
      findValidLengths(found->second, dot, attentions.interior, ranges);
    }
  eraseDeadOps(body);
}

void delayLogSumExps(Block &body, const Attentions &attentions) {
  for (MapOp map : llvm::to_vector(body.getOps<MapOp>())) {
    DotOp second = attentions.outputsByLogSumExp.lookup(map);
    if (!second)
      continue;
    auto early = findOpsToDelay(map, second)->takeVector();
    llvm::sort(early, std::mem_fn(&Operation::isBeforeInBlock));
    for (Operation *op : llvm::reverse(early))
      op->moveAfter(second);
  }
}

} // namespace warpsmith::graph
