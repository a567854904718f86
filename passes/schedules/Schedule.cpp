#include "passes/schedules/Schedule.h"

namespace warpsmith::schedules {

extern const Schedule wgmmaMatmul, tmaMatmul, multistageMatmul, genericMatmul, rows;

llvm::ArrayRef<const Schedule *> allSchedules() {
  static const Schedule *const all[] = {&wgmmaMatmul, &tmaMatmul, &multistageMatmul, &genericMatmul,
                                        &rows};
  return all;
}

llvm::StringRef nameOf(Tier tier) {
  static constexpr const char *names[] = {"generic", "portable", "native", "custom"};
  return names[static_cast<int>(tier)];
}

Dim Problem::bucketExtent() const {
  auto product = mlir::dyn_cast<graph::Product>(op.getOperation());
  return product ? product.getM() : op.getDomain().back();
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
