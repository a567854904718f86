// `--graph-check-narrowing`: reports an overflow that only `--precision f16` causes.

#include "dialects/graph/Checks.h"
#include "dialects/graph/Model.h"
#include "passes/graph/fusion/Draft.h"
#include "passes/graph/fusion/Passes.h"

#include <cmath>

using namespace mlir;

namespace warpsmith::graph {

#define GEN_PASS_DEF_CHECKNARROWING
#include "passes/graph/fusion/Passes.h.inc"

namespace {

/// The least magnitude that rounds to infinity in f16.
constexpr float firstOverflow = 65520;

/// Whether a scalar is known to fit f16: it was f16 before, or is a mean of values that were.
bool fitsF16(Value scalar, OpKind op) {
  if (auto attention = dyn_cast<AttentionOp>(*op); attention && isa<BlockArgument>(scalar))
    return attention.getFactorType().isF16();
  if (isa<BlockArgument>(scalar))
    return false;
  return TypeSwitch<Operation *, bool>(scalar.getDefiningOp())
      .Case([](LoadOp load) { return load.getTensorType().getElementType().isF16(); })
      .Case([](arith::ExtFOp widened) { return widened.getIn().getType().isF16(); })
      .Case([](arith::ConstantFloatOp known) {
        return std::abs(known.value().convertToFloat()) < firstOverflow;
      })
      .Case([&](arith::SelectOp select) {
        return fitsF16(select.getTrueValue(), op) && fitsF16(select.getFalseValue(), op);
      })
      .Default(false);
}

/// The stores and yields that round their first operand to f16.
SmallVector<Operation *> findRoundings(OpKind op) {
  SmallVector<Operation *> found;
  if (auto product = dyn_cast<Product>(*op))
    if (product.getPrologue() && product.getFactorType().isF16())
      found.push_back(product.getPrologue()->getTerminator());
  for (StoreOp store : op.getBody()->getOps<StoreOp>())
    if (store.getTensorType().getElementType().isF16())
      found.push_back(store);
  return found;
}

/// An infinity or a NaN would have been one in f32 too, so it is no fault.
void checkFits(Operation *rounding) {
  using enum arith::CmpFPredicate;
  ImplicitLocOpBuilder builder(rounding->getLoc(), rounding);
  Value scalar = rounding->getOperand(0), size = math::AbsFOp::create(builder, scalar);
  auto compare = [&](arith::CmpFPredicate predicate, float limit) -> Value {
    Value constant = arith::ConstantOp::create(builder, builder.getF32FloatAttr(limit));
    return arith::CmpFOp::create(builder, predicate, size, constant);
  };
  Value isSmall = compare(ULT, firstOverflow);
  Value holds = arith::OrIOp::create(builder, isSmall, compare(OEQ, INFINITY));
  auto check = CheckOp::create(
      builder, scalar, holds, "the result of " + describeNodes(rounding->getLoc()) + " holds ",
      ", which overflows under --precision f16; use --precision bf16 or tf32");
  if (auto store = dyn_cast<StoreOp>(rounding))
    check.setWhereAttr(store.getWhereAttr());
  rounding->setOperand(0, check);
}

struct CheckNarrowing : impl::CheckNarrowingBase<CheckNarrowing> {
  void runOnOperation() override {
    auto exempt = getOperation()->getAttrOfType<ArrayAttr>(narrowedAttr);
    if (!exempt)
      return;
    DenseSet<Attribute> ownNodes(exempt.begin(), exempt.end());
    auto isOwn = [&](Location part) {
      return ownNodes.contains(part) ? WalkResult::interrupt() : WalkResult::advance();
    };
    for (OpKind op : llvm::to_vector(getOperation().getOps<OpKind>())) {
      SmallVector<Operation *> roundings = findRoundings(op);
      llvm::erase_if(roundings, [&](Operation *rounding) {
        return fitsF16(rounding->getOperand(0), op) ||
               rounding->getLoc()->walk(isOwn).wasInterrupted();
      });
      llvm::for_each(roundings, checkFits);
      // A bare product has become one with an epilogue.
      if (!roundings.empty() && isa<MatmulOp>(op))
        Draft(op).replace(op);
    }
  }
};

} // namespace
} // namespace warpsmith::graph
