// `--graph-round-decisions`: makes the rounding of a deciding tensor explicit, so that fusion
// cannot leave it out for some readers and not for others.

#include "dialects/graph/Decisions.h"
#include "dialects/graph/evaluate/Array.h"
#include "passes/graph/Passes.h"
#include "passes/graph/numerics/TensorRoles.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace warpsmith::graph {

#define GEN_PASS_DEF_ROUNDDECISIONS
#include "passes/graph/Passes.h.inc"

namespace {

/// These are NaN below zero. Applied to a difference, they in effect compare its two terms.
bool needsSign(Operation &op) {
  return isa<math::LogOp, math::Log2Op, math::Log10Op, math::RsqrtOp, math::SqrtOp>(op);
}

/// Whether the op compares with zero only to choose between two curves that meet there, as
/// LeakyRelu does. The last bit then changes the result no more than anywhere else.
bool choosesCurve(Operation &op) {
  auto isCurve = [](Value x) { return !matchPattern(x, m_Constant()); };
  return isa<arith::CmpFOp>(op) && matchPattern(op.getOperand(1), m_AnyZeroFloat()) &&
         !op.use_empty() && llvm::all_of(op.getUsers(), [&](Operation *user) {
           return isa<arith::SelectOp>(user) && llvm::all_of(user->getOperands(), isCurve);
         });
}

/// Whether the op is the test in `abs(x) < inf ? x : 0`, by which a log-sum-exp chooses its shift.
/// The result is the same for any shift.
bool choosesShift(Operation &op) {
  auto magnitude =
      isa<arith::CmpFOp>(op) ? op.getOperand(0).getDefiningOp<math::AbsFOp>() : nullptr;
  auto select = op.hasOneUse() ? dyn_cast<arith::SelectOp>(*op.user_begin()) : nullptr;
  return magnitude && select && matchPattern(op.getOperand(1), m_PosInfFloat()) &&
         select.getTrueValue() == magnitude.getOperand() &&
         matchPattern(select.getFalseValue(), m_AnyZeroFloat());
}

bool isSubtraction(Operation &op) { return isa<arith::SubFOp>(op); }

/// Whether each element of the op's result is a boolean, a constant of its type, or one of an
/// operand of that type but for its sign. Rounding then changes nothing.
bool onlyPicks(Operation *op) {
  Type type = elementTypeOf(op->getResult(0));
  auto hasOtherFloats = [&](Value operand) {
    return isa<FloatType>(elementTypeOf(operand)) && elementTypeOf(operand) != type;
  };
  if (llvm::any_of(op->getOperands(), hasOtherFloats))
    return false;
  if (auto reduce = dyn_cast<ReduceOp>(op))
    return reduce.getKind() == ReduceKind::Max || reduce.getKind() == ReduceKind::Min;
  auto map = dyn_cast<MapOp>(op);
  if (!map)
    return !isa<DotOp, ScanOp>(op);
  return llvm::all_of(map.getBody()->without_terminator(), [&](Operation &scalar) {
    if (auto known = dyn_cast<arith::ConstantFloatOp>(scalar)) {
      Scalar value = toScalar(known.getValue());
      return roundTo(type, value).real == value.real;
    }
    if (isa<arith::UIToFPOp, arith::ExtFOp, arith::TruncFOp>(scalar)) {
      Type from = scalar.getOperand(0).getType();
      return from.isInteger(1) || from == type ||
             (isa<arith::TruncFOp>(scalar) && scalar.getResult(0).getType() == type);
    }
    return !isa<FloatType>(scalar.getResult(0).getType()) ||
           isa<arith::SelectOp, arith::NegFOp, arith::MaximumFOp, arith::MinimumFOp, math::AbsFOp>(
               scalar);
  });
}

/// Rounds what the map yields, unless it is a cast that does so already.
void roundYield(MapOp map) {
  Type type = elementTypeOf(map);
  Operation *yield = map.getBody()->getTerminator();
  ImplicitLocOpBuilder builder(map.getLoc(), yield);
  auto widened = map.getYielded().getDefiningOp<arith::ExtFOp>();
  auto rounded = widened ? widened.getIn().getDefiningOp<arith::TruncFOp>() : nullptr;
  if (!rounded || rounded.getType() != type) {
    rounded = arith::TruncFOp::create(builder, type, map.getYielded());
    yield->setOperand(0,
                      arith::ExtFOp::create(builder, map.getYielded().getType(), rounded.getOut()));
  }
  rounded->setDiscardableAttr(decidesAttr, builder.getUnitAttr());
}

void round(Operation *op) {
  auto map = dyn_cast<MapOp>(op);
  if (!map) {
    OpBuilder builder(op->getContext());
    builder.setInsertionPointAfter(op);
    map = createCopy(builder, op->getResult(0), elementTypeOf(op->getResult(0)));
    op->getResult(0).replaceAllUsesExcept(map, map);
  }
  roundYield(map);
}

/// Visits each op after its users, and passes on to its operands what it was found to be.
class Rounder {
public:
  void visit(Operation *op) {
    if (auto map = dyn_cast<MapOp>(op))
      findSeeds(map);
    Value result = op->getResult(0);
    if (isView(op) && signMatters.contains(result))
      signMatters.insert(op->getOperand(0));
    if (!isa<FloatType>(elementTypeOf(result)) || !deciding.contains(result))
      return;
    if (!isa<DotOp>(op))
      deciding.insert_range(op->getOperands());
    if (!onlyPicks(op) && elementTypeOf(result).isFloat(16))
      round(op);
  }

private:
  void findSeeds(MapOp map) {
    deciding.insert_range(findInputsBehind(map, [](Operation &op) {
      return isDecision(op) && !choosesCurve(op) && !choosesShift(op);
    }));
    signMatters.insert_range(findInputsBehind(map, needsSign));
    Operation *last = map.getYielded().getDefiningOp();
    if (signMatters.contains(map) && last && isSubtraction(*last))
      deciding.insert_range(findInputsBehind(map, isSubtraction));
  }

  /// What decisions are computed from, back to the nearest product; the operands of `needsSign`.
  DenseSet<Value> deciding, signMatters;
};

struct RoundDecisions : impl::RoundDecisionsBase<RoundDecisions> {
  void runOnOperation() override {
    if (getOperation().isExternal())
      return;
    Rounder rounder;
    for (Operation &op : llvm::reverse(getOperation().front()))
      if (isPrimitive(&op))
        rounder.visit(&op);
  }
};

} // namespace
} // namespace warpsmith::graph
