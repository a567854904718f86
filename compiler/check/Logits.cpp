#include "compiler/check/Logits.h"

#include <cmath>

namespace warpsmith::check {

using Row = llvm::ArrayRef<graph::Scalar>;

static size_t findTop(Row row) {
  return std::ranges::max_element(row, {}, &graph::Scalar::real) - row.begin();
}

static double logSumExp(Row row) {
  double top = row[findTop(row)].real, sum = 0;
  for (graph::Scalar logit : row)
    sum += std::exp(logit.real - top);
  return top + std::log(sum);
}

std::optional<LogitDivergence> compareLogits(const graph::Array &actual,
                                             const graph::Array &original) {
  if (!actual.isFloat() || actual.shape != original.shape || original.shape.empty() ||
      original.shape.back() < 2)
    return std::nullopt;
  int64_t width = original.shape.back(), rows = 0;
  LogitDivergence total;
  for (int64_t first = 0; first < original.size(); first += width) {
    Row now = Row(actual.elements).slice(first, width);
    Row then = Row(original.elements).slice(first, width);
    double totalNow = logSumExp(now), totalThen = logSumExp(then);
    if (!std::isfinite(totalThen))
      continue;
    ++rows;
    total.sameTop += findTop(now) == findTop(then);
    for (auto [after, before] : llvm::zip_equal(now, then))
      if (double logChance = before.real - totalThen; std::exp(logChance) > 0)
        total.nats += std::exp(logChance) * (logChance - (after.real - totalNow));
  }
  if (rows == 0)
    return std::nullopt;
  return LogitDivergence{total.nats / double(rows), total.sameTop / double(rows)};
}

} // namespace warpsmith::check
