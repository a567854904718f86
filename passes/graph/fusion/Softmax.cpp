#include "passes/graph/fusion/Softmax.h"

#include "dialects/graph/Model.h"
#include "dialects/graph/ScalarConstants.h"
#include "passes/graph/rewrite/TensorBuilder.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace warpsmith::graph {

bool keepsRows(Operation *op) {
  if (auto reshape = dyn_cast_if_present<ReshapeOp>(op))
    return rankOf(reshape) > 0 &&
           shapeOf(reshape).take_back() == shapeOf(reshape.getInput()).take_back();
  return isa_and_present<MapOp>(op);
}

Value tensorOf(Value scalar) {
  auto argument = dyn_cast<BlockArgument>(scalar);
  auto map = argument ? dyn_cast<MapOp>(argument.getOwner()->getParentOp()) : nullptr;
  return map ? map.getInputs()[argument.getArgNumber()] : nullptr;
}

namespace {

/// What computes a tensor's elements, or a scalar, however the work is divided among maps.
Value definitionOf(Value value) {
  if (Value tensor = tensorOf(value))
    return definitionOf(tensor);
  Operation *op = value.getDefiningOp();
  if (!keepsRows(op))
    return value;
  return definitionOf(isa<MapOp>(op) ? cast<MapOp>(op).getYielded() : op->getOperand(0));
}

template <typename Op>
Op definedBy(Value value) {
  return definitionOf(value).getDefiningOp<Op>();
}

/// The same, for a value with one element for each row, which any reshape leaves in its place.
Value rowDefinitionOf(Value value, Softmax &softmax) {
  value = definitionOf(value);
  auto reshape = value.getDefiningOp<ReshapeOp>();
  if (!reshape)
    return value;
  softmax.rowOps.push_back(reshape);
  return rowDefinitionOf(reshape.getInput(), softmax);
}

/// Null unless `value` is a reduction of this kind along the last axis.
ReduceOp matchReduction(Value value, ReduceKind kind, Softmax &softmax) {
  auto reduce = rowDefinitionOf(value, softmax).getDefiningOp<ReduceOp>();
  if (!reduce || reduce.getKind() != kind || int64_t(reduce.getAxis()) != rankOf(reduce) - 1)
    return nullptr;
  softmax.rowOps.push_back(reduce);
  return reduce;
}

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

/// A kernel rounds the probabilities to the factors' type in any case, and tf32 stands in for 16
/// bits.
SmallVector<Type> getImpliedRoundings(DotOp second) {
  SmallVector<Type> types{elementTypeOf(second.getLhs())};
  MLIRContext *context = second.getContext();
  if (types.front().isF32() && second->getParentOfType<func::FuncOp>()->hasAttr(tf32CachesAttr))
    types.append({Float16Type::get(context), BFloat16Type::get(context)});
  return types;
}

bool isRowMaximum(Value value, Softmax &softmax) {
  ReduceOp max = matchReduction(value, ReduceKind::Max, softmax);
  return max && definitionOf(max.getInput()) == definitionOf(softmax.scores);
}

/// Whether `value` is `abs(max) < inf ? max : 0`.
bool isFiniteRowMaximum(Value value, Softmax &softmax) {
  auto select = value.getDefiningOp<arith::SelectOp>();
  auto test = select ? definedBy<arith::CmpFOp>(select.getCondition()) : nullptr;
  auto magnitude = test ? definedBy<math::AbsFOp>(test.getLhs()) : nullptr;
  return magnitude && test.getPredicate() == arith::CmpFPredicate::OLT &&
         matchPattern(definitionOf(test.getRhs()), m_PosInfFloat()) &&
         matchPattern(definitionOf(select.getFalseValue()), m_AnyZeroFloat()) &&
         isRowMaximum(select.getTrueValue(), softmax) &&
         isRowMaximum(magnitude.getOperand(), softmax);
}

/// `shift`, if `value` is `log(sum(exp(scores - shift)))`.
Value matchShiftedLog(Value value, Softmax &softmax) {
  auto log = rowDefinitionOf(value, softmax).getDefiningOp<math::LogOp>();
  ReduceOp sum = log ? matchReduction(log.getOperand(), ReduceKind::Sum, softmax) : nullptr;
  auto power = sum ? definedBy<math::ExpOp>(sum.getInput()) : nullptr;
  auto lowered = power ? definedBy<arith::SubFOp>(power.getOperand()) : nullptr;
  auto spread = lowered ? definedBy<BroadcastOp>(lowered.getRhs()) : nullptr;
  if (!spread || definitionOf(lowered.getLhs()) != definitionOf(softmax.scores) ||
      shapeOf(spread.getInput()) != shapeOf(sum))
    return nullptr;
  softmax.rowOps.push_back(spread);
  return rowDefinitionOf(spread.getInput(), softmax);
}

std::optional<Softmax> matchSoftmax(DotOp second, Value probabilities) {
  Softmax softmax;
  SmallVector<arith::SelectOp> clearings;
  for (SmallVector<Type> implied = getImpliedRoundings(second);;) {
    auto select = definedBy<arith::SelectOp>(probabilities);
    if (select && matchPattern(definitionOf(select.getTrueValue()), m_AnyZeroFloat())) {
      clearings.push_back(select);
      probabilities = select.getFalseValue();
    } else if (Value exact = matchRounding(probabilities, implied)) {
      probabilities = exact;
    } else {
      break;
    }
  }
  auto share = definedBy<arith::DivFOp>(probabilities);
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

} // namespace

std::optional<Softmax> matchSoftmax(DotOp second) { return matchSoftmax(second, second.getLhs()); }

std::optional<SoftmaxWithSinks> matchSoftmaxWithSinks(DotOp second) {
  Value weights = second.getLhs();
  if (Value exact = matchRounding(weights, getImpliedRoundings(second)))
    weights = exact;
  auto kept = definedBy<SliceOp>(weights);
  if (!kept || !llvm::all_of(kept.getStarts(), [](const Dim &start) { return start == 0; }) ||
      !llvm::all_of(kept.getSteps(), [](int64_t step) { return step == 1; }) ||
      shapeOf(kept).drop_back() != shapeOf(kept.getInput()).drop_back())
    return std::nullopt;
  std::optional<Softmax> softmax = matchSoftmax(second, kept.getInput());
  if (!softmax || softmax->zeroesDeadRows || softmax->zeroesNanRows)
    return std::nullopt;

  // A model may subtract the rows' maxima itself, which changes no softmax.
  Value all = softmax->scores;
  if (auto lowered = definedBy<arith::SubFOp>(all);
      lowered && matchRowReduction(lowered.getRhs(), ReduceKind::Max, lowered.getLhs(), *softmax))
    all = lowered.getLhs();
  auto joined = definedBy<ConcatOp>(all);
  if (!joined || joined.getNumOperands() != 2 || int64_t(joined.getAxis()) != rankOf(joined) - 1 ||
      shapeOf(joined.getOperand(0)).back() != shapeOf(kept).back() ||
      shapeOf(joined.getOperand(1)).back() != 1)
    return std::nullopt;
  return SoftmaxWithSinks{joined.getOperand(0), joined.getOperand(1)};
}

std::optional<LogSumExp> matchLogSumExp(MapOp map, Softmax &softmax) {
  auto total = map.getYielded().getDefiningOp<arith::AddFOp>();
  if (!total || !total.getType().isF32())
    return std::nullopt;
  for (unsigned side : {0, 1}) {
    Softmax tried = softmax;
    Value shift = matchShiftedLog(total.getOperand(side), tried);
    if (!shift || shift != rowDefinitionOf(total.getOperand(1 - side), tried))
      continue;
    bool isPlain = isRowMaximum(shift, tried);
    if (isPlain || isFiniteRowMaximum(shift, tried)) {
      softmax = tried;
      return LogSumExp{map, isPlain};
    }
  }
  return std::nullopt;
}

static Value reduceRows(TensorBuilder &builder, ReduceKind kind, Value x) {
  Dims shape(shapeOf(x));
  shape.back() = 1;
  return ReduceOp::create(builder, TensorType::get(shape, builder.getF32Type()), kind, x,
                          rankOf(x) - 1);
}

static Value createPowers(TensorBuilder &builder, Value scores, Value shifts) {
  return builder.map(builder.getF32Type(), {scores, builder.broadcast(shifts, shapeOf(scores))},
                     [&](ValueRange x) {
                       return math::ExpOp::create(builder,
                                                  arith::SubFOp::create(builder, x[0], x[1]));
                     });
}

Value createSoftmax(TensorBuilder &builder, const Softmax &softmax, TensorType type) {
  using enum arith::CmpFPredicate;
  ArrayRef<Dim> shape = shapeOf(softmax.scores);
  Value top = reduceRows(builder, ReduceKind::Max, softmax.scores);
  Value powers = createPowers(builder, softmax.scores, top);
  SmallVector<Value> parts{powers,
                           builder.broadcast(reduceRows(builder, ReduceKind::Sum, powers), shape)};
  if (softmax.zeroesDeadRows)
    parts.push_back(builder.broadcast(top, shape));
  Value shares = builder.map(type.getElementType(), parts, [&](ValueRange x) {
    Value share = arith::DivFOp::create(builder, x[0], x[1]);
    auto clearIf = [&](arith::CmpFPredicate predicate, Value a, Value b) {
      Value test = arith::CmpFOp::create(builder, predicate, a, b);
      share = arith::SelectOp::create(builder, test, createF32(builder, 0), share);
    };
    if (softmax.zeroesDeadRows)
      clearIf(OEQ, x[2], createF32(builder, -INFINITY));
    if (softmax.zeroesNanRows)
      clearIf(UNO, share, share);
    return share;
  });
  return shape == type.getShape() ? shares : builder.reshape(shares, type.getShape());
}

Value createLogSumExp(TensorBuilder &builder, Value scores) {
  Type f32 = builder.getF32Type();
  Value shifts = builder.map(f32, reduceRows(builder, ReduceKind::Max, scores), [&](ValueRange x) {
    Value size = math::AbsFOp::create(builder, x[0]);
    Value isFinite = arith::CmpFOp::create(builder, arith::CmpFPredicate::OLT, size,
                                           createF32(builder, INFINITY));
    return arith::SelectOp::create(builder, isFinite, x[0], createF32(builder, 0));
  });
  Value sums = reduceRows(builder, ReduceKind::Sum, createPowers(builder, scores, shifts));
  return builder.map(f32, {sums, shifts}, [&](ValueRange x) {
    return arith::AddFOp::create(builder, math::LogOp::create(builder, x[0]), x[1]);
  });
}

} // namespace warpsmith::graph
