// Checks of the values in a tensor: indices, positions in a cache, and divisors.

#include "dialects/graph/Checks.h"

#include "compiler/import/Builder.h"

using namespace mlir;
using namespace warpsmith::graph;

namespace warpsmith::import {

/// The lowest and the highest element of a tensor that is not empty, if shapes and constants tell.
std::optional<std::pair<Dim, Dim>> Builder::findExtremes(Value integers) const {
  if (auto constant = integers.getDefiningOp<ConstantOp>()) {
    auto [low, high] = std::ranges::minmax(Array::of(constant).elements, {}, &Scalar::integer);
    return std::pair<Dim, Dim>(low.integer, high.integer);
  }
  if (auto extremes = getExtremes(integers, symbols.getRanges()))
    return extremes;
  auto known = graph::getKnownElements(integers, symbols.getRanges());
  if (!known || !llvm::all_of(*known, std::mem_fn(&KnownElement::getConstant)))
    return std::nullopt;
  auto [low, high] = std::ranges::minmax(
      llvm::map_to_vector(*known, [](const auto &x) { return x.numerator.constantTerm(); }));
  return std::pair<Dim, Dim>(low, high);
}

Value Builder::checkOnDevice(Value integers, const Dim &lowest, const Dim &highest,
                             StringRef otherwise) {
  std::string before = explain(describeTensor(integers) + " holds ");
  return map(i64(), {integers, extent(lowest), extent(highest)}, [&](Expr x, Expr low, Expr high) {
    Expr wide = x.cast(i64());
    return wide.checked((wide >= low) & (wide <= high), before, otherwise);
  });
}

Value Builder::checkIndices(Value indices, Value source, int64_t axis) {
  const Dim &extent = shapeOf(source)[axis];
  if (typeOf(indices).getNumElements() == 0)
    return indices;
  auto extremes = findExtremes(indices);
  if (!extremes)
    return checkOnDevice(indices, -extent, extent - 1,
                         fmt::format(", which is out of range: {} has an extent of {} there",
                                     describeTensor(source), extent));
  requireAtMost(extremes->second + 1, extent, "the indices must stay inside the indexed axis");
  requireAtMost(-extremes->first, extent, "negative indices must stay inside the indexed axis");
  return indices;
}

Value Builder::checkStarts(Value starts, const Dim &count, const Dim &capacity) {
  if (typeOf(starts).getNumElements() == 0)
    return starts;
  auto extremes = findExtremes(starts);
  if (!extremes)
    return checkOnDevice(
        starts, 0, capacity - count,
        fmt::format(", and {} positions from there do not fit a cache of {}", count, capacity));
  requireAtMost(0, extremes->first, "a write must not start before the cache");
  requireAtMost(extremes->second + count, capacity, "the update must fit the cache");
  return starts;
}

void Builder::checkDivisor(Value quotient, Value dividend, Value divisor) {
  if (isa<FloatType>(elementTypeOf(divisor)) || typeOf(quotient).getNumElements() == 0)
    return;
  // Check shape arithmetic on the host, since a device check would keep it from being folded.
  auto known = getKnownElements(divisor);
  if (!known || (!llvm::all_of(*known, std::mem_fn(&KnownElement::getConstant)) &&
                 !getKnownElements(dividend)))
    return checkDivisors(quotient.getDefiningOp<MapOp>(),
                         explain(describeTensor(divisor) + " holds "));
  for (const KnownElement &element : *known) {
    const Dim &value = element.numerator;
    if (value == 0)
      fail("{} holds 0, and an integer cannot be divided by zero", describeTensor(divisor));
    if (!value.isConstant())
      requireAtMost(1, simplify(max(value, -value)), "an integer cannot be divided by zero");
  }
}

} // namespace warpsmith::import
