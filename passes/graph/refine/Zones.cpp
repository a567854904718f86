#include "passes/graph/refine/Zones.h"

using namespace mlir;

namespace warpsmith::graph {

/// How far apart the two columns of a place are, or 0 if it has one.
static int64_t spreadAt(const AttentionInput &input, int64_t place) {
  SmallVector<int64_t, 2> columns = input.columnsAt(place);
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
      for (int64_t column : zone.input->columnsAt(place + side * zone.distance))
        columns.insert(column);
    if (std::ssize(columns) != zone.sides)
      return false;
    for (auto [list, column] : llvm::zip_equal(zone.columns, columns))
      list.push_back(column);

    for (auto [side, sources] : llvm::enumerate(zone.sources)) {
      for (const auto &[load, reads] : zone.input->reads) {
        int64_t read = reads[place + side * zone.distance];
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
static std::optional<SmallVector<Zone, 0>> cutHeads(const AttentionInput &input, int64_t headSize,
                                                    int sides) {
  // Each is a copy of the input's code.
  constexpr size_t mostZones = 3;
  SmallVector<Zone, 0> zones;
  for (int64_t first = 0, end = 0; first < headSize; first = end) {
    int64_t spread = spreadAt(input, first);
    while (end < headSize && spreadAt(input, end) == spread)
      ++end;
    // Elements that need no partner take the farthest, which leaves the longest runs to store.
    int64_t length = end - first, distance = spread ? spread : length / sides;
    if (distance == 0 || length % (sides * distance) != 0 || zones.size() == mostZones)
      return std::nullopt;
    zones.push_back({&input, sides, input.places / headSize, headSize, first,
                     length / (sides * distance), distance, spread != 0});
    if (!assignColumns(zones.back()))
      return std::nullopt;
  }
  return zones;
}

/// Takes as a head the fewest trailing axes that can be cut into zones.
static std::optional<SmallVector<Zone, 0>> cutInput(const AttentionInput &input, int sides) {
  constexpr int64_t smallestHead = 16;
  int64_t headSize = 1;
  for (unsigned axis : llvm::reverse(input.placeAxes)) {
    headSize *= input.domain[axis].constantTerm();
    if (headSize >= std::min(smallestHead, input.places))
      if (std::optional<SmallVector<Zone, 0>> zones = cutHeads(input, headSize, sides))
        return zones;
  }
  return std::nullopt;
}

SmallVector<Zone, 0> findZones(ArrayRef<AttentionInput> inputs) {
  bool hasPairs = llvm::any_of(inputs, [](const AttentionInput &input) {
    return llvm::any_of(llvm::seq(input.places), [&](int64_t at) { return spreadAt(input, at); });
  });
  SmallVector<Zone, 0> all;
  for (const AttentionInput &input : inputs) {
    std::optional<SmallVector<Zone, 0>> zones = cutInput(input, hasPairs ? 2 : 1);
    if (!zones)
      return {};
    all.append(*zones);
  }
  // The rotated zones of Q and K come first, side by side, so that they share their table loads.
  // The others keep the order of the weights, which may then need no copy.
  std::ranges::sort(all, {}, [](const Zone &zone) {
    return std::tuple(!zone.mixesColumns, zone.columns.front().front(), zone.input);
  });
  return all;
}

} // namespace warpsmith::graph
