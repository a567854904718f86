// The shapes at which the kernels of a dynamic op are costed and chosen.

#include "dialects/graph/Caches.h"
#include "passes/schedules/rows/RowsWork.h"
#include "passes/schedules/rows/Stencil.h"

using namespace mlir;

namespace warpsmith::schedules {
namespace {

/// Some values of an extent, and the one that is costed for them.
struct Class {
  SizeSet values;
  double sample;
};

} // namespace

/// Of the domain's points: work that fills the card once, work that is bound by latency, and work
/// that is bound by memory.
static constexpr Class volumes[] = {{{{(1 << 19) + 1, 1 << 23}}, 0x1p21},
                                    {{{0, 1 << 19}}, 0x1p16},
                                    {{{(1 << 23) + 1, INT64_MAX}}, 0x1p26}};
/// Of the side axis: whole vectors, and then about a warp, a sector and less.
static constexpr Class sides[] = {{{{0, INT64_MAX}, 8, true}, 64},
                                  {{{25, INT64_MAX}, 8, false}, 61},
                                  {{{5, 24}, 8, false}, 11},
                                  {{{0, 4}, 8, false}, 3}};

static double sampleOf(ArrayRef<Class> classes, const SizeSet &values) {
  return std::ranges::find(classes, values, &Class::values)->sample;
}

std::optional<unsigned> RowsWork::findSide() const {
  for (const Access &access : accesses) {
    unsigned axis = orderOf(access, /*withLast=*/true).back();
    if (axis != last() && !domain[axis].isConstant() && access.movesAlong(last()) &&
        access.strides[axis].step == 1 && !access.address.extra)
      return axis;
  }
  return std::nullopt;
}

std::vector<Regime> RowsWork::regimes() const {
  // Where only the number of rows varies, one kernel serves well enough, but for a stencil.
  bool hasOpenRows =
      !domain.back().isConstant() && !product(ArrayRef(domain).drop_back()).isConstant();
  if ((!side && !hasOpenRows && !Stencil::of(*this)) ||
      llvm::any_of(domain, graph::usesDeviceLength))
    return {};
  Dim points = product(domain);
  Interval range = problem.ranges.bounds(points);
  std::vector<Regime> all;
  for (const Class &volume : volumes) {
    if (range.hi < volume.values.range.lo || volume.values.range.hi < range.lo)
      continue;
    Regime regime{{{points, volume.values}}, volume.values.range.hi};
    if (!side)
      all.push_back(regime);
    else
      for (const Class &each : sides)
        all.emplace_back(regime).conditions.emplace_back(domain[*side], each.values);
  }
  return all.size() > 1 ? all : std::vector<Regime>();
}

SmallVector<Box, 3> RowsWork::samples(int64_t length, const Regime *regime) const {
  Box extents = typical;
  extents.back() = std::max<int64_t>(length, 1);
  auto open = llvm::filter_to_vector(llvm::seq(last()),
                                     [&](unsigned axis) { return !domain[axis].isConstant(); });
  if (regime && regime->conditions.size() > 1 && side) {
    const SizeSet &values = regime->conditions.back().second;
    extents[*side] = sampleOf(sides, values);
    if (open.size() > 1 || values.range.hi < INT64_MAX)
      llvm::erase(open, *side);
  }
  if (open.empty())
    return {extents};

  // The outermost dynamic extent makes up the points. Where those are few, the others shrink too.
  unsigned outermost = open.front();
  extents[outermost] = 1;
  double unit = domain[outermost].knownDivisor();
  SmallVector<Box, 3> boxes;
  for (const Class &volume : {volumes[1], volumes[0], volumes[2]}) {
    Box box = extents;
    double share = std::pow(volume.sample / volumeOf(box) / box[open.back()], 1.0 / open.size());
    for (unsigned axis : llvm::drop_begin(open))
      box[axis] = std::ceil(box[axis] * (regime ? std::min(share, 1.0) : 1));
    box[outermost] =
        std::min(std::ceil(volume.sample / volumeOf(box) / unit) * unit, largest[outermost]);
    if (regime ? regime->conditions.front().second == volume.values
               : boxes.empty() || boxes.back() != box)
      boxes.push_back(box);
  }
  return boxes;
}

} // namespace warpsmith::schedules
