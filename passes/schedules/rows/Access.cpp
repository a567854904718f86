#include "passes/schedules/rows/Access.h"

#include "dialects/graph/Constants.h"
#include "passes/schedules/Placement.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace warpsmith::schedules {

/// Stands for a dynamic extent, and for the distance between the places that data picks. It is odd,
/// since neither is known to keep an alignment.
static constexpr int64_t far = 1'000'003;

Box spread(Box box, ArrayRef<unsigned> axes, const Box &extents, double count) {
  for (unsigned axis : llvm::reverse(axes)) {
    double taken = std::min(box[axis] * count, extents[axis]);
    count = std::max(count * box[axis] / taken, 1.0);
    box[axis] = taken;
  }
  return box;
}

std::optional<Dim> getSignTested(Value condition) {
  auto op = condition.getDefiningOp<arith::CmpIOp>();
  auto index = op ? op.getLhs().getDefiningOp<graph::IndexOp>() : nullptr;
  if (!index || op.getPredicate() != arith::CmpIPredicate::sge ||
      !matchPattern(op.getRhs(), m_Zero()))
    return std::nullopt;
  return index.getValue();
}

graph::Address addressOf(Operation *op) {
  auto load = dyn_cast<graph::LoadOp>(op);
  return load ? load.getAddress() : cast<graph::StoreOp>(op).getAddress();
}

/// Evaluates the offset at a few points, which copes with any division or clamp in it.
static Access::Stride measure(const Dim &offset, unsigned axis, size_t rank) {
  Access::Stride stride;
  bool clamps = false;
  offset.walk([&](const Atom &atom) {
    if (atom.isLeaf() || !(atom.lhs.dependsOn(axis) || atom.rhs.dependsOn(axis)))
      return;
    clamps |= atom.kind != Atom::Kind::FloorDiv;
    if (atom.kind == Atom::Kind::FloorDiv && atom.rhs.isConstant())
      stride.period = std::min(stride.period, atom.rhs.constantTerm());
  });
  bool isPeriodic = stride.period != INT64_MAX;
  // A clamp acts at the ends, so look a little further in.
  int64_t start = !clamps ? 0 : isPeriodic ? 2 * stride.period : 4;
  auto distance = [&](int64_t steps) -> int64_t {
    auto at = [&](int64_t place) {
      SmallVector<int64_t> point(rank);
      point[axis] = place;
      return offset.evaluate([](StringRef) { return far; }, point);
    };
    std::optional<int64_t> from = at(start), to = at(start + steps);
    return from && to ? std::abs(*to - *from) : far * far;
  };
  stride.step = distance(1);
  stride.jump = isPeriodic ? distance(stride.period) : 0;
  if (!stride.step && !stride.jump && offset.dependsOn(axis))
    stride = {.step = 0, .period = far, .jump = far};
  return stride;
}

/// Writes a dynamic step as a product of the domain's extents, if it is one.
static void factorize(Access::Stride &stride, Dim step, ArrayRef<Dim> domain) {
  AxisSet factors = 0;
  for (size_t axis = domain.size(); axis--;)
    if (std::optional<Dim> rest = domain[axis].isConstant() || step == 0
                                      ? std::nullopt
                                      : step.divideExactly(domain[axis]))
      step = *rest, factors |= AxisSet(1) << axis;
  if (step.isConstant())
    stride.coefficient = std::abs(step.constantTerm()), stride.factors = factors;
}

double Access::Stride::stepAt(const Box &extents) const {
  double distance = factors ? coefficient : step;
  for (auto [axis, extent] : llvm::enumerate(extents))
    distance *= factors >> axis & 1 ? extent : 1;
  return distance;
}

Access::Access(Operation *op, const Assumptions &assumed, ArrayRef<Dim> domain, AxisSet indirect,
               bool followsData)
    : op(op), address(addressOf(op)) {
  auto store = dyn_cast<graph::StoreOp>(op);
  type = store ? store.getTensorType() : cast<graph::LoadOp>(op).getTensorType();
  elementBytes = graph::getStorageBits(type.getElementType()) / 8.0;
  combines = store && store.getCombine();
  address.offset = assumed.refine(address.offset);

  size_t rank = domain.size();
  int64_t widest = vectorBytes / elementBytes;
  int64_t alignment = address.extra ? knownDivisorOf(address.extra, widest, assumed) : widest;
  for (unsigned axis = 0; axis < rank; ++axis) {
    Stride &stride = strides.emplace_back(measure(address.offset, axis, rank));
    if (std::optional<Dim> step = address.offset.strideAlong(axis))
      factorize(stride, *step, domain);
    // An offset that is computed from the last coordinate alone, as in resizing, moves slowly.
    if (indirect >> axis & 1)
      stride = {followsData || axis + 1 < rank ? far * alignment : 1};
    bool isDense = stride.step == 1 && !(indirect >> axis & 1) && !combines;
    int64_t rest = (address.offset - Dim::coordinate(axis)).knownDivisor();
    vectors.push_back(isDense ? std::gcd(rest, alignment) : 1);
  }
}

double Access::distanceAlong(unsigned axis) const {
  const Stride &stride = strides[axis];
  return stride.step ? stride.step : double(stride.jump) / stride.period;
}

int Access::vectorAlong(unsigned axis, int widest) const { return std::gcd(vectors[axis], widest); }

Footprint Access::footprint(const Box &box, const Box &extents, int unitBytes) const {
  // Each step, how often it is taken, and a number with the alignment that it is sure to keep.
  SmallVector<std::tuple<double, double, int64_t>, 8> steps;
  for (auto [stride, count] : llvm::zip_equal(strides, box)) {
    if (stride.step)
      steps.emplace_back(stride.stepAt(extents), std::min<double>(count, stride.period),
                         stride.step);
    if (stride.jump)
      steps.emplace_back(stride.jump, std::max(count / stride.period, 1.0), stride.jump);
  }
  llvm::sort(steps);

  // Short steps lengthen a run, and long ones repeat it. Each run starts at a multiple of `start`.
  double unit = unitBytes / elementBytes, length = 1, runs = 1;
  int64_t start = std::gcd(address.offset.constantTerm(), int64_t(unit));
  for (auto [step, count, aligned] : steps) {
    if (step <= std::max(length, unit))
      length += (count - 1) * step;
    else
      runs *= count, start = std::gcd(start, aligned);
  }
  start = std::gcd(start, int64_t(length));
  return {runs, length * elementBytes, runs * std::max((length + unit - start) / unit, 1.0)};
}

} // namespace warpsmith::schedules
