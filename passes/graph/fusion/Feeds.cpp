#include "passes/graph/fusion/Feeds.h"

#include "passes/graph/fusion/GrowCaches.h"

using namespace mlir;

namespace warpsmith::graph {

//===----------------------------------------------------------------------===//
// Feeds
//===----------------------------------------------------------------------===//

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
  auto valueOf = [&](const Dim &dim) {
    return dim.evaluate([](StringRef) { return std::nullopt; }, point).value_or(-1);
  };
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

//===----------------------------------------------------------------------===//
// Zones
//===----------------------------------------------------------------------===//

/// How far apart the two columns of a place are, or 0 if it has one.
static int64_t spreadAt(const Feed &feed, int64_t place) {
  SmallVector<int64_t, 2> columns = feed.columnsAt(place);
  return columns.back() - columns.front();
}

/// Fills in the columns and sources, if every point has as many columns as sides, and each load
/// takes the same accumulator at all of them.
static bool assignColumns(Zone &zone) {
  zone.columns.resize(zone.sides);
  zone.sources.resize(zone.sides);
  for (int64_t point = 0; point < zone.size(); ++point) {
    int64_t run = point / zone.distance;
    int64_t place = run / zone.runs * zone.headSize + zone.first +
                    run % zone.runs * zone.sides * zone.distance + point % zone.distance;
    std::set<int64_t> columns;
    for (int side = 0; side < zone.sides; ++side)
      for (int64_t column : zone.feed->columnsAt(place + side * zone.distance))
        columns.insert(column);
    if (std::ssize(columns) != zone.sides)
      return false;
    for (auto [list, column] : llvm::zip_equal(zone.columns, columns))
      list.push_back(column);

    for (auto [side, sources] : llvm::enumerate(zone.sources)) {
      for (auto [load, read] : llvm::map_range(zone.feed->reads, [&](const auto &each) {
             return std::pair(each.first, each.second[place + side * zone.distance]);
           })) {
        if (point == 0 && read >= 0)
          sources[load] = read != *columns.begin();
        auto source = sources.find(load);
        if (read != (source == sources.end() ? -1 : zone.columns[source->second].back()))
          return false;
      }
    }
  }
  return true;
}

/// One zone for each stretch of a head in which the spread stays the same.
static std::optional<SmallVector<Zone, 0>> cutHeads(const Feed &feed, int64_t headSize, int sides) {
  // Each is a copy of the feed's code.
  constexpr size_t mostZones = 3;
  SmallVector<Zone, 0> zones;
  for (int64_t first = 0, end = 0; first < headSize; first = end) {
    int64_t spread = spreadAt(feed, first);
    while (end < headSize && spreadAt(feed, end) == spread)
      ++end;
    // Elements that need no partner take the farthest, which leaves the longest runs to store.
    int64_t length = end - first, distance = spread ? spread : length / sides;
    if (distance == 0 || length % (sides * distance) != 0 || zones.size() == mostZones)
      return std::nullopt;
    zones.push_back({&feed, sides, feed.places / headSize, headSize, first,
                     length / (sides * distance), distance, spread != 0});
    if (!assignColumns(zones.back()))
      return std::nullopt;
  }
  return zones;
}

/// A head is the fewest of the last axes that will do.
static std::optional<SmallVector<Zone, 0>> cutFeed(const Feed &feed, int sides) {
  constexpr int64_t smallestHead = 16;
  int64_t headSize = 1;
  for (unsigned axis : llvm::reverse(feed.placeAxes)) {
    headSize *= feed.domain[axis].constantTerm();
    if (headSize >= std::min(smallestHead, feed.places))
      if (std::optional<SmallVector<Zone, 0>> zones = cutHeads(feed, headSize, sides))
        return zones;
  }
  return std::nullopt;
}

SmallVector<Zone, 0> findZones(ArrayRef<Feed> feeds) {
  bool hasPairs = llvm::any_of(feeds, [](const Feed &feed) {
    return llvm::any_of(llvm::seq(feed.places), [&](int64_t at) { return spreadAt(feed, at); });
  });
  SmallVector<Zone, 0> all;
  for (const Feed &feed : feeds) {
    std::optional<SmallVector<Zone, 0>> zones = cutFeed(feed, hasPairs ? 2 : 1);
    if (!zones)
      return {};
    all.append(*zones);
  }
  // Side by side, those of Q and K meet their tables at the same columns, and so share the loads.
  // Otherwise the weights keep their order, which may spare them a copy.
  std::ranges::sort(all, {}, [](const Zone &zone) {
    return std::tuple(!zone.mixesColumns, zone.columns.front().front(), zone.feed);
  });
  return all;
}

} // namespace warpsmith::graph
