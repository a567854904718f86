#include "passes/schedules/rows/Stencil.h"

#include "dialects/graph/Caches.h"

using namespace mlir;

namespace warpsmith::schedules {

//===----------------------------------------------------------------------===//
// Recognition
//===----------------------------------------------------------------------===//

static SetVector<Operation *> opsBehind(Value value) {
  SetVector<Operation *> ops;
  ops.insert(value.getDefiningOp());
  for (size_t next = 0; next < ops.size(); ++next)
    for (Value operand : ops[next]->getOperands())
      ops.insert(operand.getDefiningOp());
  return ops;
}

/// All that a filter's input depends on at `tap`. Where this is equal, so is the input.
static Dims expressionsAt(const Stencil::Filter &filter, unsigned tapAxis, const Dim &tap) {
  Dims all;
  for (Operation *op : filter.inputOps)
    for (const Dim &expression : graph::getExpressions(op))
      all.push_back(expression.substituteCoordinate(tapAxis, tap));
  return all;
}

static Dims moveAlong(Dims expressions, Stencil::Slide slide) {
  for (Dim &expression : expressions)
    expression =
        expression.substituteCoordinate(slide.axis, Dim::coordinate(slide.axis) + slide.spacing);
  return expressions;
}

static std::optional<Stencil::Filter> findFilter(const RowsWork &work, Operation *op) {
  auto sum = cast<graph::RowReduceOp>(op);
  auto term = sum.getValue().getDefiningOp<arith::MulFOp>();
  if (sum.getKind() != graph::ReduceKind::Sum || !term || !term.getType().isF32())
    return std::nullopt;
  Value input = term.getLhs(), weight = term.getRhs();
  if (std::popcount(work.axesOf(input)) < std::popcount(work.axesOf(weight)))
    std::swap(input, weight);
  Stencil::Filter filter{op, input, weight, opsBehind(input), opsBehind(weight)};
  for (const Access &access : llvm::reverse(work.accesses))
    if (filter.inputOps.contains(access.op) && access.movesAlong(work.last()))
      filter.load = &access;
  return filter.load ? std::optional(filter) : std::nullopt;
}

/// The spacing is the dilation, without the factors that it shares with the stride.
static std::optional<Stencil::Slide> findSlide(const Stencil &stencil, unsigned axis,
                                               ArrayRef<Dims> taps) {
  constexpr int widestSpacing = 64;
  const RowsWork &work = stencil.work;
  auto hasAxis = [&](Value value) { return work.axesOf(value) >> axis & 1; };
  if (!hasAxis(stencil.filters.front().input) ||
      llvm::any_of(stencil.filters, [&](auto &filter) { return hasAxis(filter.weight); }))
    return std::nullopt;
  for (int spacing = 1; spacing <= widestSpacing; ++spacing)
    if (llvm::is_contained(taps.drop_front(), moveAlong(taps.front(), {axis, spacing})))
      return Stencil::Slide{axis, spacing};
  return std::nullopt;
}

std::optional<Stencil> Stencil::of(const RowsWork &work) {
  constexpr int64_t mostTaps = 4096;
  int64_t taps = work.domain.back().getConstant().value_or(0);
  if (taps < 2 || taps > mostTaps || work.passes.size() != 1 || work.storesAlongRow ||
      graph::usesDeviceLength(product(work.domain)))
    return std::nullopt;
  Stencil stencil{work, int(taps)};
  for (Operation *op : work.passes.front()) {
    std::optional<Filter> filter = findFilter(work, op);
    if (!filter)
      return std::nullopt;
    stencil.filters.push_back(std::move(*filter));
  }

  // The filters of one channel read the same input, so they lie as they do in the result.
  const Filter &first = stencil.filters.front();
  auto distanceAlong = [&](unsigned axis) {
    return (first.load->movesAlong(axis) ? *first.load : work.leadStore()).distanceAlong(axis);
  };
  Axes &outer = stencil.outer = llvm::to_vector(llvm::seq(work.last()));
  std::ranges::sort(outer, {},
                    [&](unsigned axis) { return std::pair(-distanceAlong(axis), axis); });
  while (!outer.empty() && work.axesOf(first.weight) >> outer.back() & 1) {
    stencil.channels.insert(stencil.channels.begin(), outer.pop_back_val());
    if (first.load->movesAlong(stencil.channels.front()))
      break;
  }

  auto reads = llvm::map_to_vector(llvm::seq(stencil.taps),
                                   [&](int tap) { return expressionsAt(first, work.last(), tap); });
  for (unsigned axis : llvm::reverse(outer))
    if (auto slide = stencil.slides.size() < 2 ? findSlide(stencil, axis, reads) : std::nullopt)
      stencil.slides.insert(stencil.slides.begin(), *slide);
  return stencil.slides.empty() ? std::nullopt : std::optional(std::move(stencil));
}

Unrolling::Unrolling(const Stencil &stencil, int taps) : taps(taps) {
  // The taps' coordinate stands for the round.
  unsigned tapAxis = stencil.work.last();
  Dim first = taps == stencil.taps ? 0 : Dim::coordinate(tapAxis) * taps;
  for (const Stencil::Filter &filter : stencil.filters) {
    auto reads = llvm::map_to_vector(
        llvm::seq(taps), [&](int tap) { return expressionsAt(filter, tapAxis, first + tap); });
    auto &ofFilter = successors.emplace_back();
    for (Stencil::Slide slide : stencil.slides)
      ofFilter.push_back(llvm::map_to_vector(reads, [&](const Dims &read) {
        const Dims *same = llvm::find(reads, moveAlong(read, slide));
        return same == reads.end() ? -1 : int(same - reads.begin());
      }));
  }
}

//===----------------------------------------------------------------------===//
// Patches
//===----------------------------------------------------------------------===//

StencilPatch::StencilPatch(const Stencil &stencil, const Unrolling &unrolling, ArrayRef<int> sizes)
    : stencil(stencil), sizes(sizes), points(llvm::product_of(sizes)), unrolled(unrolling.taps) {
  for (auto [number, point] : llvm::enumerate(points))
    for (auto [slide, size] : llvm::enumerate(sizes))
      point.push_back(number / llvm::product_of(sizes.drop_front(slide + 1)) % size);
  for (auto [filter, successors] : llvm::enumerate(unrolling.successors))
    addInputs(filter, successors);
  mostLive = countLive();
}

void StencilPatch::addInputs(unsigned number, ArrayRef<SmallVector<int>> successors) {
  std::vector<Input> all(points.size() * unrolled);
  for (unsigned point = 0; point < points.size(); ++point)
    for (int tap = 0; tap < unrolled; ++tap) {
      Product first{point, tap};
      for (auto [slide, next] : llvm::enumerate(successors))
        for (int place = points[point][slide]; place > 0 && next[first.tap] >= 0; --place)
          first = {first.point - llvm::product_of(ArrayRef(sizes).drop_front(slide + 1)),
                   next[first.tap]};
      Input &input = all[first.point * unrolled + first.tap];
      input.filter = number, input.first = first;
      input.products.push_back({point, tap});
    }

  const Stencil::Filter &filter = stencil.filters[number];
  const graph::Address &address = filter.load->address;
  auto evaluate = [&](const Dim &expression, Product at, std::optional<int64_t> symbols) {
    SmallVector<int64_t> coordinates(stencil.work.domain.size());
    for (auto [slide, place] : llvm::zip_equal(stencil.slides, points[at.point]))
      coordinates[slide.axis] = place * slide.spacing;
    coordinates.back() = at.tap;
    return expression.evaluate([&](StringRef) { return symbols; }, coordinates);
  };

  // A patch that spans a small image knows which of its inputs are padding.
  Axes unknown = llvm::to_vector(llvm::seq(stencil.work.last() + (rounds() > 1)));
  for (auto [index, slide] : llvm::enumerate(stencil.slides))
    if (stencil.work.domain[slide.axis] == sizes[index])
      llvm::erase(unknown, slide.axis);
  auto known = llvm::filter_to_vector(address.guards, [&](const Dim &guard) {
    return filter.input.getDefiningOp() == filter.load->op &&
           llvm::none_of(unknown, [&](unsigned axis) { return guard.dependsOn(axis); });
  });

  // Only the order of the offsets matters, so any large extents will do.
  constexpr int64_t large = 1024;
  std::multimap<int64_t, Input *> ordered;
  for (Input &input : all)
    if (!input.products.empty() && llvm::all_of(known, [&](const Dim &guard) {
          return evaluate(guard, input.first, std::nullopt).value_or(0) >= 0;
        }))
      ordered.emplace(evaluate(address.offset, input.first, large).value_or(0), &input);
  for (Input *input : llvm::make_second_range(ordered)) {
    products += input->products.size();
    inputs.push_back(std::move(*input));
  }
}

int StencilPatch::countLive() const {
  // For each filter, the first and the last input that each sum and each weight meets.
  size_t perFilter = points.size() + unrolled;
  std::vector<Interval> lives(stencil.filters.size() * perFilter, {INT64_MAX, 0});
  for (auto [step, input] : llvm::enumerate(inputs))
    for (auto [point, tap] : input.products) {
      for (size_t value : {size_t(point), points.size() + tap}) {
        Interval &life = lives[input.filter * perFilter + value];
        life.lo = std::min<int64_t>(life.lo, step);
        life.hi = step;
      }
      for (unsigned earlier = 0; earlier < input.filter; ++earlier)
        lives[earlier * perFilter + point].hi = step;
    }
  std::vector<int> changes(inputs.size() + 1);
  for (auto [value, life] : llvm::enumerate(lives)) {
    if (rounds() > 1 && value % perFilter < points.size())
      ++changes.front();
    else if (life.lo <= life.hi)
      ++changes[life.lo], --changes[life.hi + 1];
  }
  std::partial_sum(changes.begin(), changes.end(), changes.begin());
  return *llvm::max_element(changes);
}

} // namespace warpsmith::schedules
