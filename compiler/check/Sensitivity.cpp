#include "compiler/check/Sensitivity.h"

#include "dialects/graph/Control.h"
#include "dialects/graph/Model.h"
#include "dialects/graph/OpKinds.h"
#include "support/Error.h"

#include "mlir/IR/BuiltinOps.h"

#include <cmath>

using namespace mlir;

namespace warpsmith::check {

using graph::Array;

static constexpr StringLiteral bitsAttr = "bits";

/// Inserts a marker op before `use`. The evaluator passes it to `roundAtMark`, as an unknown op.
static void markRounding(OpOperand &use, int mostBits) {
  constexpr int droppedBits = 2;
  auto type = dyn_cast<FloatType>(graph::elementTypeOf(use.get()));
  if (!type || graph::isCode(type))
    return;
  OpBuilder builder(use.getOwner());
  auto mark = UnrealizedConversionCastOp::create(builder, use.get().getLoc(), use.get().getType(),
                                                 use.get());
  int bits = std::min<int>(type.getFPMantissaWidth(), mostBits) - droppedBits;
  mark->setAttr(bitsAttr, builder.getI32IntegerAttr(bits));
  use.set(mark.getResult(0));
}

/// Rounds the mantissa only, since an overflow is not a rounding error.
static FailureOr<Arrays> roundAtMark(Operation *op, ArrayRef<const Array *> operands,
                                     const graph::SymbolValues &symbols) {
  if (!isa<UnrealizedConversionCastOp>(op))
    return graph::evaluateOpKind(op, operands, symbols);
  int bits = op->getAttrOfType<IntegerAttr>(bitsAttr).getInt(), exponent = 0;
  Arrays rounded{*operands.front()};
  for (graph::Scalar &element : rounded.front().elements) {
    double fraction = std::frexp(element.real, &exponent);
    element.real = std::ldexp(std::nearbyint(std::ldexp(fraction, bits)), exponent - bits);
  }
  return rounded;
}

Arrays evaluateCoarsely(func::FuncOp reference, func::FuncOp planned,
                        std::span<const HostTensor> inputs, int productBits) {
  OwningOpRef<ModuleOp> coarse = reference->getParentOfType<ModuleOp>().clone();
  for (Operation *op : graph::collectOps<Operation *>(graph::getModel(*coarse)))
    for (OpOperand &use : op->getOpOperands()) {
      Operation *source = use.get().getDefiningOp();
      if (productBits < INT_MAX && (isa<graph::DotOp>(op) || isa_and_present<graph::DotOp>(source)))
        markRounding(use, productBits);
      else if (isa_and_present<graph::MapOp, graph::DotOp, graph::ReduceOp, graph::ScanOp,
                               graph::OpKind>(source))
        markRounding(use, INT_MAX);
    }
  try {
    return evaluateReference(graph::getModel(*coarse), planned, inputs, roundAtMark);
  } catch (const Error &) {
    return {};
  }
}

trial::Budget widenFor(trial::Budget budget, const Array &coarse, const Array &reference) {
  constexpr int64_t elementsForOneFlip = 10;
  trial::Comparison moved = trial::compare(coarse, reference, budget);
  if (!reference.isFloat())
    budget.flips =
        std::min(moved.wrongCount, llvm::divideCeilSigned(reference.size(), elementsForOneFlip));
  else if (std::isfinite(moved.error))
    budget.widenTo(std::max(moved.error, moved.worstError / trial::Budget::perElement));
  return budget;
}

} // namespace warpsmith::check
