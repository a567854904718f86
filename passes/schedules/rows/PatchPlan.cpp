#include "passes/schedules/rows/PatchPlan.h"

#include <deque>

using namespace mlir;

namespace warpsmith::schedules {
namespace {

using Use = PatchPlan::Use;

/// Uses whose addresses differ only by constants, each with its constant.
struct Neighbours {
  /// Of their common part, in elements.
  int alignment;
  SmallVector<std::pair<int64_t, Use>> uses;
};

class Planner {
public:
  explicit Planner(PatchPlan &plan)
      : plan(plan), work(plan.work), ranges(work.problem.ranges.withDomain(plan.grid())) {}

  void placePoints();
  void collectUses();
  void formVectors();

private:
  Dim at(const Dim &expression, const PatchPlan::Point &point);
  std::optional<Use> findUse(const Access &access, unsigned point);
  void cut(ArrayRef<std::pair<int64_t, Use>> uses, int64_t first, int width);

  struct ByValue {
    bool operator()(const Dims &a, const Dims &b) const {
      return std::lexicographical_compare_three_way(a.begin(), a.end(), b.begin(), b.end(),
                                                    Dim::compare) < 0;
    }
  };

  PatchPlan &plan;
  const RowsWork &work;
  Ranges ranges;
  std::deque<Neighbours> groups;
  std::map<Dims, Dim, ByValue> guards;
  DenseSet<size_t> quotients;
};

} // namespace

void Planner::placePoints() {
  auto [width, height, heightAxis] = plan.shape;
  size_t outer = plan.order.size() - plan.joined;
  for (int down = 0; down < height; ++down)
    for (int across = 0; across < width; ++across) {
      Dims coordinates(work.domain.size());
      for (auto [place, axis] : llvm::enumerate(ArrayRef(plan.order).take_front(outer)))
        coordinates[axis] = height > 1 && axis == heightAxis
                                ? Dim::coordinate(place) * height + down
                                : Dim::coordinate(place);
      Dim vector =
          Dim::coordinate(outer) + (plan.cutsLanesAxis() ? down * ranges.domain().back() : 0);
      setCoordinates(coordinates, work, plan.widthAxes(), vector * width + across);
      for (Dim &coordinate : coordinates)
        coordinate = ranges.simplify(coordinate);
      bool mayOverhang =
          down > 0 && !ranges.provablyLess(coordinates[heightAxis], work.domain[heightAxis]);
      for (int place = 0; place < plan.rowLength; ++place) {
        if (work.needsRow())
          coordinates.back() = place;
        plan.points.push_back({coordinates, mayOverhang});
      }
    }
}

Dim Planner::at(const Dim &expression, const PatchPlan::Point &point) {
  Dim placed = expression.substituteCoordinates(point.coordinates);
  if (!isLinear(expression) && !isLinear(placed))
    placed = ranges.simplify(placed);
  placed.walk([&](const Atom &atom) {
    if (atom.kind == Atom::Kind::FloorDiv && atom.lhs.hasCoordinates())
      quotients.insert(hash_value(Dim::of(atom)));
  });
  return placed;
}

/// A form that guards of equal meaning share.
static Dim normalize(const Dim &guard) {
  return floorDiv(guard, std::max<int64_t>((guard - guard.constantTerm()).knownDivisor(), 1));
}

/// 0 if the guard always holds, and -1 if it never does.
static Dim decide(const Dim &guard, const Ranges &ranges) {
  if (ranges.provablyNonNegative(guard))
    return 0;
  if (ranges.provablyLess(guard, 0))
    return -1;
  return normalize(guard);
}

std::optional<Use> Planner::findUse(const Access &access, unsigned point) {
  const PatchPlan::Point &place = plan.points[point];
  Use use{&access, point};
  for (auto [number, guard] : llvm::enumerate(access.address.guards)) {
    Dim placed = at(work.assumed.refine(guard), place);
    auto [known, isNew] = guards.try_emplace(Dims{placed});
    if (isNew)
      known->second = decide(placed, ranges);
    if (known->second == -1)
      return std::nullopt;
    if (known->second != 0) {
      use.guards.push_back(number);
      use.condition.push_back(known->second);
    }
  }
  if (unsigned axis = plan.shape.heightAxis; place.mayOverhang)
    use.condition.push_back(normalize(work.domain[axis] - 1 - place.coordinates[axis]));
  return use;
}

void Planner::collectUses() {
  graph::RowUniformity uniformity(work.problem.op);
  // By tensor and by the values that the address is computed from, and then by all else.
  std::map<std::tuple<bool, unsigned, const void *, const void *>,
           std::map<Dims, Neighbours *, ByValue>>
      known;
  for (const Access &access : work.accesses) {
    const graph::Address &address = access.address;
    auto &ofTensor = known[{access.isStore(), address.tensor, address.extra.getAsOpaquePointer(),
                            address.mask.getAsOpaquePointer()}];
    AxisSet indirect = work.axesOf(address.extra) | work.axesOf(address.mask);
    int64_t widest = access.combines ? 1 : vectorBytes / access.elementBytes;
    if (address.extra)
      widest = knownDivisorOf(address.extra, widest, work.assumed);
    int step = access.isStore() && uniformity.isRowUniform(access.op) ? plan.rowLength : 1;

    for (unsigned point = 0; point < plan.points.size(); point += step) {
      std::optional<Use> use = findUse(access, point);
      if (!use)
        continue;
      Dim offset = at(address.offset, plan.points[point]);
      Dims key{offset - offset.constantTerm()};
      for (auto [axis, coordinate] : llvm::enumerate(plan.points[point].coordinates))
        if (indirect >> axis & 1)
          key.push_back(coordinate);
      if (access.isStore())
        llvm::append_range(key, use->condition);
      Neighbours *&group = ofTensor[key];
      if (!group)
        group = &groups.emplace_back(std::gcd(key.front().knownDivisor(), widest));
      group->uses.emplace_back(offset.constantTerm(), *use);
    }
  }
  plan.divisions = quotients.size();
}

/// Makes the fewest vectors of the sorted `uses`, which lie in an aligned window.
void Planner::cut(ArrayRef<std::pair<int64_t, Use>> uses, int64_t first, int width) {
  if (uses.empty())
    return;
  const Use &front = uses.front().second;
  auto lanes = llvm::to_vector(llvm::make_first_range(uses));
  bool isExact = std::distance(lanes.begin(), llvm::unique(lanes)) == width &&
                 llvm::all_of(llvm::make_second_range(uses),
                              [&](const Use &use) { return use.condition == front.condition; });
  // An aligned vector that holds one element of a tensor lies inside it, if that is whole vectors.
  Dim size = work.assumed.refine(front.access->type.getNumElements());
  size_t low = llvm::count_if(uses, [&](const auto &use) { return use.first < first + width / 2; });
  bool fits = front.access->isStore()
                  ? isExact && std::ssize(uses) == width
                  : isExact || (size.knownDivisor() % width == 0 && 0 < low && low < uses.size());
  if (!fits && width > 1) {
    cut(uses.take_front(low), first, width / 2);
    cut(uses.drop_front(low), first + width / 2, width / 2);
    return;
  }
  for (auto [index, use] : llvm::enumerate(uses)) {
    if (index == 0 || (!fits && front.access->isStore()))
      plan.vectors.push_back({width});
    plan.vectors.back().uses.push_back(use.second);
    plan.vectors.back().uses.back().lane = use.first - first;
  }
}

void Planner::formVectors() {
  for (Neighbours &group : groups) {
    std::ranges::sort(group.uses, {}, [](const auto &use) {
      return std::tuple(use.first, use.second.access, use.second.point);
    });
    for (ArrayRef rest = group.uses; !rest.empty();) {
      int64_t first = rest.front().first - llvm::mod(rest.front().first, group.alignment);
      ArrayRef window =
          rest.take_while([&](const auto &use) { return use.first < first + group.alignment; });
      cut(window, first, group.alignment);
      rest = rest.drop_front(window.size());
    }
  }
  // The earliest use gives the address, since what it is computed from is ready first.
  auto order = [](const Use &use) { return std::pair(use.access, use.point); };
  for (PatchPlan::Vector &vector : plan.vectors)
    std::ranges::sort(vector.uses, {}, order);
  std::ranges::sort(plan.vectors, {},
                    [&](const PatchPlan::Vector &vector) { return order(vector.uses.front()); });
}

PatchPlan::PatchPlan(const RowsWork &work, const Axes &order, PatchShape shape)
    : work(work), order(order), shape(shape), joined(!order.empty()),
      rowLength(work.needsRow() ? work.domain.back().constantTerm() : 1) {
  while (joined < order.size() && product(work.extentsOf(widthAxes())).knownDivisor() % shape.width)
    ++joined;
  Planner planner(*this);
  planner.placePoints();
  planner.collectUses();
  planner.formVectors();
}

Dims PatchPlan::grid() const {
  Dims extents;
  for (unsigned axis : ArrayRef(order).drop_back(joined))
    extents.push_back(ceilDiv(work.domain[axis], axis == shape.heightAxis ? shape.height : 1));
  Dim vectors = floorDiv(product(work.extentsOf(widthAxes())), shape.width);
  extents.push_back(ceilDiv(vectors, cutsLanesAxis() ? shape.height : 1));
  return extents;
}

} // namespace warpsmith::schedules
