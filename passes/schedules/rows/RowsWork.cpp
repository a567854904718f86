#include "passes/schedules/rows/RowsWork.h"

using namespace mlir;

namespace warpsmith::schedules {

/// About the instructions of a scalar op.
static double weightOf(Operation &op) {
  if (isa<arith::ConstantOp, arith::BitcastOp, graph::IndexOp>(op) || !op.getNumResults())
    return 0;
  double weight = TypeSwitch<Operation *, double>(&op)
                      .Case<arith::DivSIOp, arith::DivUIOp, arith::FloorDivSIOp, arith::RemSIOp,
                            arith::RemUIOp, arith::RemFOp, math::PowFOp>([](auto) { return 16; })
                      .Case<arith::DivFOp, math::ExpOp, math::RsqrtOp>([](auto) { return 4; })
                      .Case<math::AbsFOp, math::FmaOp>([](auto) { return 1; })
                      .Default(isa<math::MathDialect>(op.getDialect()) ? 8.0 : 1.0);
  return op.getResult(0).getType().getIntOrFloatBitWidth() > 32 ? 2 * weight : weight;
}

RowsWork::RowsWork(const Problem &problem, Assumptions assumptions)
    : problem(problem), body(*problem.op.getBody()), assumed(std::move(assumptions)) {
  for (const Dim &extent : problem.op.getDomain()) {
    domain.push_back(assumed.refine(extent));
    isFixed &= domain.back().isConstant();
    typical.push_back(problem.typical(domain.back()));
    largest.push_back(std::max<int64_t>(problem.ranges.bounds(extent).hi, 1));
  }

  graph::RowUniformity uniformity(problem.op);
  AxisSet row = AxisSet(1) << last();
  // How many reductions lie behind each op, one after another, and which ops read memory.
  DenseMap<Operation *, size_t> depths;
  DenseSet<Operation *> fromData;
  for (Operation &op : body) {
    AxisSet own = isa<graph::RowScanOp>(op) ? row : 0;
    size_t depth = 0;
    for (const Dim &expression : graph::getExpressions(&op))
      for (unsigned axis = 0; axis <= last(); ++axis)
        own |= AxisSet(expression.dependsOn(axis)) << axis;
    for (Value operand : op.getOperands()) {
      own |= axesOf(operand);
      depth = std::max(depth, depths.at(operand.getDefiningOp()));
      if (fromData.contains(operand.getDefiningOp()))
        fromData.insert(&op);
    }
    instructions[own] += weightOf(op);

    if (isa<graph::RowScanOp>(op))
      scan = &op;
    if (isa<graph::RowReduceOp>(op)) {
      passes.resize(std::max(passes.size(), ++depth));
      passes[depth - 1].push_back(&op);
      own &= ~row;
    }
    if (isa<graph::StoreOp>(op))
      (uniformity.isRowUniform(&op) && domain.back() != 1 ? storesOnceARow : storesAlongRow) = true;
    if (isa<graph::LoadOp, graph::StoreOp>(op)) {
      Value extra = addressOf(&op).extra;
      accesses.emplace_back(&op, assumed, domain, axesOf(extra),
                            extra && fromData.contains(extra.getDefiningOp()));
      fromData.insert(&op);
    }
    axes[&op] = own;
    depths[&op] = depth;
  }

  for (const Access &access : accesses) {
    Dim count = assumed.refine(access.type.getNumElements());
    sizes.emplace_back(problem.typical(count) / (count.isConstant() ? 1 : volumeOf(typical)),
                       count.isConstant());
    if (needsRow() && uniformity.isRowUniform(access.op))
      continue;
    int vector = std::min<int>(vectorBytes / access.elementBytes, vectorBytes);
    widestVector = std::max(widestVector, vector);
    narrowestVector = std::min(narrowestVector, vector);
  }
  narrowestVector = std::min(narrowestVector, widestVector);
  side = findSide();
}

double RowsWork::bytesOf(const Access &access, const Box &extents) const {
  auto [size, isFixed] = sizes[&access - accesses.data()];
  return access.elementBytes * std::max(isFixed ? size : size * volumeOf(extents), 1.0);
}

/// The first of those that move the most data.
static const Access &heaviest(const RowsWork &work, const Box &extents, bool onlyStores) {
  auto trafficOf = [&](const Access &access) {
    double bytes = access.footprint(extents, extents, sectorBytes).units * sectorBytes;
    return onlyStores && !access.isStore() ? -1 : std::min(bytes, work.bytesOf(access, extents));
  };
  return *std::ranges::max_element(work.accesses, {}, trafficOf);
}

const Access &RowsWork::lead() const { return heaviest(*this, typical, /*onlyStores=*/false); }
const Access &RowsWork::leadStore() const { return heaviest(*this, typical, /*onlyStores=*/true); }

Axes RowsWork::orderOf(const Access &access, bool withLast) const {
  auto distanceAlong = [&](unsigned axis) {
    return access.movesAlong(axis) ? access.distanceAlong(axis) : INFINITY;
  };
  auto order = llvm::to_vector<6>(llvm::seq(last() + withLast));
  std::ranges::sort(order, {},
                    [&](unsigned axis) { return std::pair(-distanceAlong(axis), axis); });
  return order;
}

Dims RowsWork::extentsOf(ArrayRef<unsigned> some) const {
  return llvm::map_to_vector<4>(some, [&](unsigned axis) { return domain[axis]; });
}

double RowsWork::instructionsFor(const Box &box) const {
  double total = 0;
  for (auto [set, weight] : instructions) {
    double count = weight;
    for (auto [axis, points] : llvm::enumerate(box))
      count *= set >> axis & 1 ? points : 1;
    total += count;
  }
  return total;
}

} // namespace warpsmith::schedules
