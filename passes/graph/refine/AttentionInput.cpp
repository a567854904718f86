#include "passes/graph/fusion/Feeds.h"

#include "dialects/graph/evaluate/Evaluate.h"
#include "passes/graph/fusion/GrowCaches.h"

using namespace mlir;

namespace warpsmith::graph {

static SmallVector<Operation *> findOpsBehind(StoreOp store) {
  SetVector<Operation *> needed;
  needed.insert(store);
  for (size_t next = 0; next < needed.size(); ++next)
    for (Value operand : needed[next]->getOperands())
      needed.insert(operand.getDefiningOp());
  SmallVector<Operation *> ops = needed.takeVector();
  llvm::sort(ops, std::mem_fn(&Operation::isBeforeInBlock));
  return ops;
}

static Dims pick(ArrayRef<Dim> values, ArrayRef<unsigned> axes) {
  return llvm::map_to_vector<4>(axes, [&](unsigned axis) { return values[axis]; });
}

/// Sorts the axes into those of rows and of places, if `row` visits each of `rows` once.
static bool splitAxes(Feed &feed, const Dim &row, const Dim &rows) {
  constexpr size_t mostRowAxes = 4;
  for (unsigned axis = 0; axis < feed.domain.size(); ++axis)
    (row.dependsOn(axis) ? feed.rowAxes : feed.placeAxes).push_back(axis);
  std::optional<int64_t> places = product(pick(feed.domain, feed.placeAxes)).getConstant();
  if (!places || feed.rowAxes.size() > mostRowAxes ||
      product(pick(feed.domain, feed.rowAxes)) != rows)
    return false;
  feed.places = *places;
  do {
    if (row ==
        linearize(pick(coordinatesOf(feed.domain), feed.rowAxes), pick(feed.domain, feed.rowAxes)))
      return true;
  } while (std::ranges::next_permutation(feed.rowAxes).found);
  return false;
}

/// `column` at each place where the guards hold, if none of them depends on the row or a symbol.
static std::optional<std::vector<int64_t>> tabulateColumns(const Feed &feed, const Dim &column,
                                                           ArrayRef<Dim> guards, int64_t width) {
  auto isUnknown = [&](const Dim &dim) {
    return !dim.symbols().empty() ||
           llvm::any_of(feed.rowAxes, [&](unsigned axis) { return dim.dependsOn(axis); });
  };
  if (isUnknown(column) || llvm::any_of(guards, isUnknown))
    return std::nullopt;
  SmallVector<int64_t> point(feed.domain.size());
  auto valueOf = [&](const Dim &dim) { return evaluateDim(dim, {}, point); };
  std::vector<int64_t> columns(feed.places, -1);
  for (auto [place, read] : llvm::enumerate(columns)) {
    auto rest = int64_t(place);
    for (unsigned axis : llvm::reverse(feed.placeAxes)) {
      point[axis] = rest % feed.domain[axis].constantTerm();
      rest /= feed.domain[axis].constantTerm();
    }
    if (llvm::any_of(guards, [&](const Dim &guard) { return valueOf(guard) < 0; }))
      continue;
    read = valueOf(column);
    if (read < 0 || read >= width)
      return std::nullopt;
  }
  return columns;
}

std::optional<Feed> Feed::of(StoreOp store, Product product, const Ranges &symbols) {
  auto op = cast<RowsOp>(store->getParentOp());
  Feed feed{.store = store, .ops = findOpsBehind(store)};
  std::tie(feed.origin, feed.domain) = findNewPositions(op);
  Ranges ranges = symbols.withDomain(feed.domain);
  Dims point = coordinatesOf(feed.domain);
  for (auto [coordinate, start] : llvm::zip_equal(point, feed.origin))
    coordinate += start;
  auto translate = [&](const Dim &dim) {
    return ranges.simplify(dim.substituteCoordinates(point));
  };

  int64_t width = product.getN().constantTerm();
  std::optional<Dim> sharedRow;
  for (Operation *scalar : feed.ops) {
    auto load = dyn_cast<LoadOp>(scalar);
    if (!load || op.getOperand(load.getTensor()).getDefiningOp() != product)
      continue;
    auto [row, column] = translate(load.getOffset()).splitMultiples(width);
    if (!sharedRow && !splitAxes(feed, row, product.getM()))
      return std::nullopt;
    if (load.getExtra() || load.getMask() || row != sharedRow.value_or(row) || feed.places > width)
      return std::nullopt;
    sharedRow = row;
    Dims guards = llvm::map_to_vector<4>(load.getGuards(), translate);
    llvm::erase_if(guards, [&](const Dim &guard) { return ranges.provablyNonNegative(guard); });
    std::optional<std::vector<int64_t>> columns = tabulateColumns(feed, column, guards, width);
    if (!columns)
      return std::nullopt;
    feed.reads.emplace_back(load, std::move(*columns));
  }
  auto isUsable = [&](int64_t place) {
    return llvm::is_contained({size_t(1), size_t(2)}, feed.columnsAt(place).size());
  };
  if (feed.places == 0 || !llvm::all_of(llvm::seq(feed.places), isUsable))
    return std::nullopt;
  return feed;
}

Dims Feed::pointAt(const Dim &row, const Dim &place, const Ranges &ranges) const {
  Dims point = origin;
  for (const auto &[axes, position] : {std::pair(&rowAxes, row), std::pair(&placeAxes, place)})
    for (auto [axis, index] : llvm::zip(*axes, delinearize(position, pick(domain, *axes), ranges)))
      point[axis] += index;
  return point;
}

SmallVector<int64_t, 2> Feed::columnsAt(int64_t place) const {
  SmallVector<int64_t, 2> found;
  for (const std::vector<int64_t> &columns : llvm::make_second_range(reads))
    if (columns[place] >= 0 && !llvm::is_contained(found, columns[place]))
      found.insert(llvm::lower_bound(found, columns[place]), columns[place]);
  return found;
}

} // namespace warpsmith::graph
