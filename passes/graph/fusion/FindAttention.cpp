// Recognises attention among primitives: a product, pointwise work on its result, a softmax along
// the last axis, and a second product, with nothing in between used anywhere else.

#include "dialects/graph/Model.h"
#include "passes/graph/fusion/Steps.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace warpsmith::graph {
namespace {

/// Whether the op keeps every matrix of a batch as it is, or works on it element by element.
bool keepsMatrices(Operation *op) {
  if (auto reshape = dyn_cast_if_present<ReshapeOp>(op))
    return rankOf(reshape) >= 2 &&
           shapeOf(reshape).take_back(2) == shapeOf(reshape.getInput()).take_back(2);
  return isa_and_present<MapOp>(op);
}

/// The tensor that an argument of a map's body is an element of, or null.
Value tensorOf(Value scalar) {
  auto argument = dyn_cast<BlockArgument>(scalar);
  auto map = argument ? dyn_cast<MapOp>(argument.getOwner()->getParentOp()) : nullptr;
  return map ? map.getInputs()[argument.getArgNumber()] : nullptr;
}

/// What computes a tensor's elements, or a scalar, however the work is divided among maps.
Value definitionOf(Value value) {
  if (Value tensor = tensorOf(value))
    return definitionOf(tensor);
  Operation *op = value.getDefiningOp();
  if (!keepsMatrices(op))
    return value;
  return definitionOf(isa<MapOp>(op) ? cast<MapOp>(op).getYielded() : op->getOperand(0));
}

template <typename Op>
Op definedBy(Value value) {
  return definitionOf(value).getDefiningOp<Op>();
}

// The softmax

struct Softmax {
  Value scores;
  bool zeroesDeadRows = false, zeroesNanRows = false;
  /// The reductions, and their broadcasts.
  SmallVector<Operation *, 4> rowOps;
};

/// The tensor whose rows `spread` is a reduction of, if it has the elements `of`.
Value matchRowReduction(Value spread, ReduceKind kind, Value of, Softmax &softmax) {
  auto broadcast = definedBy<BroadcastOp>(spread);
  auto reduce = broadcast ? broadcast.getInput().getDefiningOp<ReduceOp>() : nullptr;
  if (!reduce || reduce.getKind() != kind || int64_t(reduce.getAxis()) != rankOf(reduce) - 1 ||
      shapeOf(broadcast) != shapeOf(reduce.getInput()) ||
      definitionOf(reduce.getInput()) != definitionOf(of))
    return nullptr;
  softmax.rowOps.append({reduce, broadcast});
  return reduce.getInput();
}

bool isNaNTest(Value condition, Value x) {
  auto test = definedBy<arith::CmpFOp>(condition);
  return test && test.getPredicate() == arith::CmpFPredicate::UNO &&
         definitionOf(test.getLhs()) == definitionOf(x) &&
         definitionOf(test.getRhs()) == definitionOf(x);
}

/// Whether `condition` says that the largest score of the row is `-inf`.
bool matchDeadRowTest(Value condition, Softmax &softmax) {
  auto test = definedBy<arith::CmpFOp>(condition);
  return test && test.getPredicate() == arith::CmpFPredicate::OEQ &&
         matchPattern(definitionOf(test.getRhs()), m_NegInfFloat()) &&
         matchRowReduction(test.getLhs(), ReduceKind::Max, softmax.scores, softmax);
}

/// `x`, if `value` is `x` rounded to one of `types`.
Value matchRounding(Value value, ArrayRef<Type> types) {
  auto widened = definedBy<arith::ExtFOp>(value);
  auto rounded = widened ? widened.getIn().getDefiningOp<arith::TruncFOp>() : nullptr;
  return rounded && llvm::is_contained(types, rounded.getType()) ? rounded.getIn() : nullptr;
}

/// A kernel rounds the weights to the factors' type in any case, and tf32 stands in for 16 bits.
SmallVector<Type> getImpliedRoundings(DotOp second) {
  SmallVector<Type> types{elementTypeOf(second.getLhs())};
  MLIRContext *context = second.getContext();
  if (types.front().isF32() && second->getParentOfType<func::FuncOp>()->hasAttr(tf32CachesAttr))
    types.append({Float16Type::get(context), BFloat16Type::get(context)});
  return types;
}

std::optional<Softmax> matchSoftmax(DotOp second) {
  Softmax softmax;
  Value weights = second.getLhs();
  SmallVector<arith::SelectOp> clearings;
  for (SmallVector<Type> implied = getImpliedRoundings(second);;) {
    auto select = definedBy<arith::SelectOp>(weights);
    if (select && matchPattern(definitionOf(select.getTrueValue()), m_AnyZeroFloat())) {
      clearings.push_back(select);
      weights = select.getFalseValue();
    } else if (Value exact = matchRounding(weights, implied)) {
      weights = exact;
    } else {
      break;
    }
  }
  auto share = definedBy<arith::DivFOp>(weights);
  auto power = share ? definedBy<math::ExpOp>(share.getLhs()) : nullptr;
  auto lowered = power ? definedBy<arith::SubFOp>(power.getOperand()) : nullptr;
  if (!lowered || !matchRowReduction(share.getRhs(), ReduceKind::Sum, power, softmax))
    return std::nullopt;
  softmax.scores = matchRowReduction(lowered.getRhs(), ReduceKind::Max, lowered.getLhs(), softmax);
  if (!softmax.scores)
    return std::nullopt;
  for (arith::SelectOp select : clearings) {
    if (isNaNTest(select.getCondition(), select.getFalseValue()))
      softmax.zeroesNanRows = true;
    else if (matchDeadRowTest(select.getCondition(), softmax))
      softmax.zeroesDeadRows = true;
    else
      return std::nullopt;
  }
  return softmax;
}

// The first product

using OpSet = llvm::SetVector<Operation *>;

bool isHeadSize(const Dim &size) {
  return size.isConstant() && size.constantTerm() <= AttentionOp::maxHeadSize;
}

/// All ops from `first` to just before `second`, if they are those of an attention.
std::optional<OpSet> collectInterior(DotOp first, const Softmax &softmax, DotOp second) {
  // The emitter recurses through them.
  constexpr size_t maxOps = 100;
  OpSet interior;
  interior.insert(first);
  for (size_t next = 0; next < interior.size(); ++next)
    for (OpOperand &use : interior[next]->getUses()) {
      Operation *user = use.getOwner();
      if (&use == &second.getLhsMutable())
        continue;
      if (next > maxOps || (!keepsMatrices(user) && !llvm::is_contained(softmax.rowOps, user)))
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
    if (keepsMatrices(op))
      seen.insert_range(op->getOperands());
    else if (auto dot = dyn_cast_if_present<DotOp>(op))
      products.push_back(dot);
  }
  return products;
}

// Scales

/// The constant by which an op multiplies its only operand, if that is all it does.
std::optional<double> getScale(Operation *op) {
  if (!keepsMatrices(op) || op->getNumOperands() != 1)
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
void findValidLengths(Attention &attention, DotOp second, const OpSet &interior,
                      const Ranges &symbols) {
  Value weights = second.getLhs(), v = second.getRhs();
  unsigned last = rankOf(v) - 1;
  if (shapeOf(attention.scores) != shapeOf(weights))
    return;
  std::optional<Padding> keys = matchPadding(pointOf(attention.scores), Dim::coordinate(last),
                                             -INFINITY, symbols.withDomain(shapeOf(weights)));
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

void matchAttention(DotOp second, const Ranges &ranges, Attentions &found) {
  Type type = elementTypeOf(second.getLhs());
  if (!isa<Float16Type, BFloat16Type, Float32Type>(type) || !isHeadSize(shapeOf(second).back()))
    return;
  std::optional<Softmax> softmax = matchSoftmax(second);
  if (!softmax)
    return;
  for (DotOp first : findProductsAbove(softmax->scores)) {
    if (found.byOutput.contains(first) || elementTypeOf(first.getLhs()) != type ||
        !isHeadSize(shapeOf(first.getLhs()).back()))
      continue;
    std::optional<OpSet> interior = collectInterior(first, *softmax, second);
    if (!interior)
      continue;
    Attention &attention = found.byOutput[second];
    attention = {.product = first,
                 .scores = softmax->scores,
                 .zeroesDeadRows = softmax->zeroesDeadRows,
                 .zeroesNanRows = softmax->zeroesNanRows};
    foldScales(attention, ranges);
    findValidLengths(attention, second, *interior, ranges);
    found.interior.insert_range(*interior);
    return;
  }
}

} // namespace

Attentions findAttentions(Block &body, const Ranges &ranges) {
  Attentions found;
  for (DotOp dot : body.getOps<DotOp>())
    matchAttention(dot, ranges, found);
  eraseDeadOps(body);
  return found;
}

} // namespace warpsmith::graph
