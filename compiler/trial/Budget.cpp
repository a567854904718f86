#include "compiler/trial/Budget.h"

#include "dialects/graph/Codes.h"
#include "dialects/graph/Model.h"

using namespace mlir;

namespace warpsmith::trial {

static Budget budgetOf(Type type) {
  if (auto tensor = dyn_cast<graph::TensorType>(type))
    type = tensor.getElementType();
  if (!isa<FloatType>(type) || type.isF64())
    return {"f64", 1e-10};
  if (type.isF32())
    return {"f32", 1e-4};
  if (type.isBF16())
    return {"bf16", 3e-2};
  // Reading codes is exact, but FP8 tensor cores sum with about the precision of f16.
  return {"f16", 5e-3};
}

/// A value near a tie may round to the other code than in float64, which is a whole step away.
static Budget budgetOfRounding(Type code) {
  return code.isFloat(4) ? Budget{"rounding to FP4", 2e-1, /*roundsToCodes=*/true}
                         : Budget{"rounding to FP8", 5e-2, /*roundsToCodes=*/true};
}

void Budget::widenTo(double wanted) {
  constexpr double mostGrowth = 10;
  double widest = roundsToCodes ? 0.4 : 0.25;
  if (wanted <= limit)
    return;
  usualLimit = usualLimit ? usualLimit : limit;
  limit = std::min({wanted, mostGrowth * usualLimit, widest});
}

Budget budgetFor(Operation *root) {
  Budget coarsest = budgetOf(Float64Type::get(root->getContext()));
  auto include = [&](Budget budget) {
    if (budget.limit > coarsest.limit)
      coarsest = budget;
  };
  root->walk([&](Operation *op) {
    for (Type type : op->getOperandTypes())
      include(budgetOf(type));
    for (Type type : op->getResultTypes())
      include(budgetOf(type));
    if (auto rounding = dyn_cast<arith::TruncFOp>(op);
        rounding && graph::isCode(rounding.getType()))
      include(budgetOfRounding(rounding.getType()));
    if (graph::allowsTf32In(op))
      include({"tf32", 5e-3});
  });
  return coarsest;
}

} // namespace warpsmith::trial
