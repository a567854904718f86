#include "passes/schedules/Slack.h"

#include "dialects/graph/Decisions.h"
#include "dialects/graph/Moments.h"
#include "dialects/graph/RowStatistics.h"

#include <cmath>

using namespace mlir;

namespace warpsmith::schedules {

graph::RowReduceOp findSoftmaxSum(Operation *exponential) {
  auto asRowReduction = [](Operation *op, graph::ReduceKind kind) {
    auto reduce = dyn_cast_if_present<graph::RowReduceOp>(op);
    return reduce && reduce.getKind() == kind && !reduce.getSegment() ? reduce : nullptr;
  };
  if (!isa_and_present<math::ExpOp>(exponential) || exponential->getResult(0).getNumUses() != 2)
    return nullptr;
  auto lowered = exponential->getOperand(0).getDefiningOp<arith::SubFOp>();
  auto max =
      lowered ? asRowReduction(lowered.getRhs().getDefiningOp(), graph::ReduceKind::Max) : nullptr;
  if (!max || max.getValue() != lowered.getLhs())
    return nullptr;
  for (Operation *user : exponential->getUsers())
    if (auto share = dyn_cast<arith::DivFOp>(user))
      if (auto sum = asRowReduction(share.getRhs().getDefiningOp(), graph::ReduceKind::Sum))
        if (sum->hasOneUse() && sum.getValue() == exponential->getResult(0))
          return sum;
  return nullptr;
}

SlackAnalysis::SlackAnalysis(Block &body) {
  for (Operation &op : body)
    if (op.getNumResults() == 1 && isa<FloatType>(op.getResult(0).getType()))
      leasts[op.getResult(0)] = findLeast(&op);
  for (Operation &op : llvm::reverse(body)) {
    Slack slack = Slack::Coarse;
    for (OpOperand &use : op.getUses())
      slack = std::min(slack, allowedBy(use));
    slacks[&op] = slack;
  }
}

double SlackAnalysis::leastOf(Value value) const { return leasts.lookup_or(value, -INFINITY); }

double SlackAnalysis::findLeast(Operation *op) const {
  auto of = [&](unsigned operand) { return leastOf(op->getOperand(operand)); };
  auto zeroIf = [](bool isNonNegative) -> double { return isNonNegative ? 0 : -INFINITY; };
  return TypeSwitch<Operation *, double>(op)
      .Case([](arith::ConstantFloatOp known) {
        return known.value().isFinite() ? known.value().convertToDouble() : -INFINITY;
      })
      .Case<math::AbsFOp, math::ExpOp, math::Exp2Op, math::RsqrtOp, math::SqrtOp>(
          [](auto) { return 0; })
      .Case([&](arith::AddFOp) { return of(0) + of(1); })
      .Case([&](arith::MulFOp product) {
        return zeroIf(product.getLhs() == product.getRhs() || std::min(of(0), of(1)) >= 0);
      })
      .Case([&](arith::DivFOp) { return zeroIf(std::min(of(0), of(1)) >= 0); })
      .Case<arith::MaximumFOp>([&](auto) { return std::max(of(0), of(1)); })
      .Case<arith::ExtFOp, arith::TruncFOp>([&](auto) { return zeroIf(of(0) >= 0); })
      .Case([&](graph::RowReduceOp reduce) {
        return zeroIf(reduce.getKind() == graph::ReduceKind::Sum && of(0) >= 0);
      })
      .Default(double(-INFINITY));
}

static Slack slackOfStored(Type type) {
  return isa<FloatType>(type) && type.getIntOrFloatBitWidth() <= 16 ? Slack::Coarse : Slack::None;
}

/// Each step of such a recurrence rounds a factor to 16 bits, which hides the last bits of an f32.
static bool isStateOfNarrowProduct(graph::StoreOp store) {
  auto op = dyn_cast<graph::RecurrenceOp>(store->getParentOp());
  return op && op.getGates() && store.getTensor() < op.getCarried() &&
         graph::elementTypeOf(op.getOperand(op.getWeightsNumber())).isFloat(16);
}

/// An error passes only through ops in which a small one stays small. A floor is not like that: an
/// approximate 6/3 would floor to 1. Nor is the root of what might be just under zero.
Slack SlackAnalysis::allowedBy(OpOperand &use) const {
  Operation *user = use.getOwner();
  Slack own = slackOf(user);
  return TypeSwitch<Operation *, Slack>(user)
      .Case([&](graph::StoreOp store) {
        if (use.getOperandNumber() == 0 && store->hasAttr(graph::statisticAttr))
          return Slack::Coarse;
        if (store.getMoment())
          store = graph::findSummedStore(store);
        if (use.getOperandNumber() == 0 && isStateOfNarrowProduct(store))
          return std::max(Slack::Fine, slackOfStored(store.getTensorType().getElementType()));
        return use.getOperandNumber() == 0 ? slackOfStored(store.getTensorType().getElementType())
                                           : Slack::None;
      })
      .Case([](graph::YieldOp yield) {
        auto product = dyn_cast<graph::Product>(yield->getParentOp());
        return slackOfStored(product
                                 ? product.getFactorType()
                                 : cast<graph::AttentionOp>(yield->getParentOp()).getFactorType());
      })
      .Case([](arith::TruncFOp rounding) {
        if (rounding->hasAttr(graph::decidesAttr))
          return Slack::None;
        return std::min(slackOfStored(rounding.getType()),
                        graph::isCode(rounding.getType()) ? Slack::Coarse : Slack::CoarseFactor);
      })
      // A comparison that only a check reads changes no result.
      .Case([&](graph::CheckOp) { return use.getOperandNumber() == 1 ? Slack::Coarse : own; })
      .Case([&](arith::CmpFOp) { return graph::isDecision(*user) ? own : Slack::Coarse; })
      .Case([&](arith::OrIOp) {
        return user->getResult(0).getType().isInteger(1) ? own : Slack::None;
      })
      .Case([&](arith::SelectOp) { return use.getOperandNumber() == 0 ? Slack::None : own; })
      .Case<math::RsqrtOp, math::SqrtOp>(
          [&](auto) { return leastOf(use.get()) >= 0 ? own : Slack::None; })
      .Case<arith::AddFOp, arith::SubFOp, math::FmaOp, graph::RowReduceOp>(
          [&](auto) { return own == Slack::CoarseFactor ? Slack::Fine : own; })
      .Case<arith::MulFOp, arith::DivFOp, arith::NegFOp, arith::MaximumFOp, arith::MinimumFOp,
            arith::MaxNumFOp, arith::MinNumFOp, math::AbsFOp, math::ErfOp, math::ExpOp,
            math::Exp2Op, math::TanhOp>([&](auto) { return own; })
      .Default(Slack::None);
}

} // namespace warpsmith::schedules
