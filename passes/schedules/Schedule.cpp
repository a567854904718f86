#include "passes/schedules/Schedule.h"

namespace warpsmith::schedules {

extern const Schedule tcgen05Matmul, wgmmaMatmul, tmaMatmul, multistageMatmul, genericMatmul,
    wgmmaChain, tmaChain, multistageChain, tcgen05Attention, wgmmaAttention, tmaAttention,
    multistageAttention, rows, recurrence, fourier;

llvm::ArrayRef<const Schedule *> allSchedules() {
  static const Schedule *const all[] = {&tcgen05Matmul,
                                        &wgmmaMatmul,
                                        &tmaMatmul,
                                        &multistageMatmul,
                                        &genericMatmul,
                                        &wgmmaChain,
                                        &tmaChain,
                                        &multistageChain,
                                        &tcgen05Attention,
                                        &wgmmaAttention,
                                        &tmaAttention,
                                        &multistageAttention,
                                        &rows,
                                        &recurrence,
                                        &fourier};
  return all;
}

llvm::StringRef nameOf(Tier tier) {
  static constexpr const char *names[] = {"generic", "portable", "native", "custom"};
  return names[static_cast<int>(tier)];
}

double roundingBudget(const Problem &problem) {
  double budget = 1e-12;
  auto include = [&](mlir::Type type) {
    if (auto tensor = mlir::dyn_cast<graph::TensorType>(type))
      type = tensor.getElementType();
    if (type.isF32())
      budget = std::max(budget, problem.allowsTf32 ? 2e-3 : 2e-5);
    else if (mlir::isa<mlir::FloatType>(type) && !type.isF64())
      budget = std::max(budget, type.isBF16() ? 1e-2 : 2e-3);
  };
  problem.op->walk([&](mlir::Operation *op) {
    llvm::for_each(op->getOperandTypes(), include);
    llvm::for_each(op->getResultTypes(), include);
    // Reading codes is exact. In making them, a value near a tie may go either way.
    if (auto rounding = mlir::dyn_cast<mlir::arith::TruncFOp>(op);
        rounding && graph::isCode(rounding.getType()))
      budget = std::max(budget, 3e-2);
  });
  return budget;
}

Dim Problem::bucketExtent() const {
  llvm::ArrayRef<Dim> domain = op.getDomain();
  // Without a product, the body takes no argument.
  return op.getBody()->getNumArguments() == 0 ? domain.back() : domain.drop_back().back();
}

int64_t Problem::typical(const Dim &extent) const {
  // Nothing says whether a symbol is a batch or a length; this is between the two.
  constexpr int64_t guess = 64;
  std::optional<int64_t> value = extent.evaluate([&](llvm::StringRef symbol) {
    Interval range = ranges.getSymbol(symbol);
    return std::clamp(guess, range.lo, range.hi);
  });
  return std::max<int64_t>(value.value_or(guess), 1);
}

} // namespace warpsmith::schedules
