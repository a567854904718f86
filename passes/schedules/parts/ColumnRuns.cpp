#include "passes/schedules/parts/ColumnRuns.h"

using namespace mlir;

namespace warpsmith::schedules {

Window::Window(graph::OpKind op, graph::StoreOp store) {
  Dim column = Dim::coordinate(op.getDomain().size() - 1);
  for (const Dim &guard : store.getGuards()) {
    if (std::optional<int64_t> lowest = (column - guard).getConstant())
      first = std::max(*lowest, first.value_or(0));
    if (std::optional<int64_t> highest = (column + guard).getConstant())
      end = std::min(*highest + 1, end.value_or(INT64_MAX));
  }
}

bool keepsRuns(const Dim &offset, unsigned n, int length) {
  auto at = [&](int step) {
    return offset.substituteCoordinate(n, Dim::coordinate(n) * length + step);
  };
  return at(length - 1) == at(0) + (length - 1);
}

std::optional<ColumnRuns> ColumnRuns::of(graph::OpKind op, graph::StoreOp store,
                                         const Ranges &ranges) {
  constexpr int longest = 64, shortest = 16;
  ArrayRef<Dim> domain = op.getDomain();
  Dim n = Dim::coordinate(1), column = store.getOffset().substituteCoordinate(0, 0);
  int64_t pitch = store.getOffset().strideAlong(0).value_or(0).getConstant().value_or(0);
  auto isEdge = [&](const Dim &guard) {
    return (n - guard).isConstant() || (n + guard).isConstant();
  };
  if (domain.size() != 2 || !domain[1].isConstant() || pitch <= 0 || store.getExtra() ||
      store.getMask() || !column.symbols().empty() || !llvm::all_of(store.getGuards(), isEdge))
    return std::nullopt;

  Window window(op, store);
  int64_t width = domain[1].constantTerm();
  int64_t first = window.first.value_or(0), end = std::min(window.end.value_or(width), width);
  int length = std::gcd(std::gcd(first, end), std::gcd(width, longest));
  auto holdsRuns = [&] {
    for (int64_t at = first, start = 0; at < end; ++at) {
      int64_t place = column.evaluate([](StringRef) { return std::nullopt; }, {0, at}).value_or(-1);
      start = at % length ? start : place;
      if (place < 0 || place >= pitch || start % shortest || place != start + at % length)
        return false;
    }
    return true;
  };
  while (length >= shortest && !holdsRuns())
    length /= 2;
  Matrix matrix{.memory = Memory::result(op, store.getTensor()),
                .rows = domain[0],
                .columns = pitch,
                .pitch = pitch};
  if (length < shortest || !matrix.whyNoTensorMap(ranges).empty())
    return std::nullopt;
  return ColumnRuns{matrix, column, length};
}

} // namespace warpsmith::schedules
