// `--graph-check-narrowing`: reports an overflow that only `--precision` causes.

#include "dialects/graph/Checks.h"
#include "dialects/graph/Model.h"
#include "passes/graph/Passes.h"
#include "passes/graph/numerics/Peaks.h"
#include "passes/graph/rewrite/Draft.h"
#include "passes/graph/rewrite/ScalarBuilder.h"

#include <cmath>

using namespace mlir;

namespace warpsmith::graph {

#define GEN_PASS_DEF_CHECKNARROWING
#include "passes/graph/Passes.h.inc"

namespace {

/// A store or a yield that rounds its first operand to 16 bits.
struct Rounding {
  Operation *op;
  Type type;

  /// The least magnitude that becomes infinite.
  float firstOverflow() const { return type.isF16() ? 65520 : 0x1.ffp127f; }
};

SmallVector<Rounding> findRoundings(OpKind op) {
  SmallVector<Rounding> found;
  if (auto product = dyn_cast<Product>(*op))
    if (product.getPrologue() && product.getFactorType().isFloat(16))
      found.push_back({product.getPrologue()->getTerminator(), product.getFactorType()});
  // bf16 ends 0.2% under f32. For a sum of bf16 products that is a matter of last bits.
  for (StoreOp store : op.getBody()->getOps<StoreOp>())
    if (Type type = store.getTensorType().getElementType();
        type.isF16() || (type.isBF16() && isa<RowsOp>(op)))
      found.push_back({store, type});
  return found;
}

/// An infinity or a NaN would have been one in f32 too, so it is no fault.
void checkFits(const Rounding &rounding) {
  using enum arith::CmpFPredicate;
  ImplicitLocOpBuilder builder(rounding.op->getLoc(), rounding.op);
  Value scalar = rounding.op->getOperand(0), size = math::AbsFOp::create(builder, scalar);
  auto compare = [&](arith::CmpFPredicate predicate, float limit) -> Value {
    return arith::CmpFOp::create(builder, predicate, size, createF32(builder, limit));
  };
  Value isSmall = compare(ULT, rounding.firstOverflow());
  Value holds = arith::OrIOp::create(builder, isSmall, compare(OEQ, INFINITY));
  auto check = CheckOp::create(
      builder, scalar, holds, "the result of " + describeNodes(builder.getLoc()) + " holds ",
      rounding.type.isF16() ? ", which overflows under --precision f16; use bf16 or tf32"
                            : ", which overflows under --precision bf16; use tf32");
  if (auto store = dyn_cast<StoreOp>(rounding.op))
    check.setWhereAttr(store.getWhereAttr());
  rounding.op->setOperand(0, check);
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
    Peaks peaks;
    SmallVector<OpKind> bare;
    for (OpKind op : getOperation().getOps<OpKind>()) {
      peaks.add(op);
      SmallVector<Rounding> roundings = findRoundings(op);
      llvm::erase_if(roundings, [&](const Rounding &rounding) {
        return peaks.of(rounding.op->getOperand(0)) < rounding.firstOverflow() ||
               rounding.op->getLoc()->walk(isOwn).wasInterrupted();
      });
      llvm::for_each(roundings, checkFits);
      if (!roundings.empty() && isa<MatmulOp>(op))
        bare.push_back(op);
    }
    // These have become products with an epilogue.
    for (OpKind op : bare)
      Draft(op).replace(op);
  }
};

} // namespace
} // namespace warpsmith::graph
