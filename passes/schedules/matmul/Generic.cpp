// The generic matmul: any type and any strides, by plain multiplication and addition. Each thread
// owns a few rows and columns of a tile and reads its factors through the cache.

#include "passes/schedules/matmul/Epilogue.h"
#include "passes/schedules/matmul/TileOrder.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {

static constexpr int warps = 8, threadsPerRow = 16;

static Point tileFor(const MatmulProblem &problem) {
  int64_t columns = problem.reducesRows ? problem.ranges.bounds(problem.op.getN()).hi : 64;
  return {columns > 64 ? 16 : 64, int(llvm::alignTo(columns, threadsPerRow))};
}

/// Element `k` of each row of `factor`, where the tile's `axis` runs along those rows.
static Value gatherFactor(KernelBuilder &kernel, const Matrix &factor, const Placement &tile,
                          ArrayRef<Dim> batch, Axis axis, const Dim &k) {
  Dim row =
      axis == Axis::Row ? tile.rows.first + Indices::row() : tile.columns.first + Indices::column();
  Dim offset = factor.offset.substituteCoordinates(batch) +
               (factor.contiguous == Axis::Column ? row * factor.pitch + k * factor.step
                                                  : k * factor.pitch + row * factor.step);
  return kernel.gather(
      factor.memory, tile.layout.collapsed(otherAxis(axis)), 1, {}, [&](ValueRange) {
        return Place{kernel.indices.narrowest(offset), tile.isInside(kernel, axis)};
      });
}

static Value applyPrologue(KernelBuilder &kernel, graph::Product op, const TilePlace &place,
                           Value a, const Dim &k) {
  Block *prologue = op.getPrologue();
  if (!prologue)
    return a;
  Span depth{k, op.getDepth(), /*mayOverhang=*/false};
  BodyEmitter body(kernel, *prologue,
                   Placement::ofMatrix(layoutOf(a), place.batch, place.m, depth));
  body.bind(prologue->getArgument(0), a);
  return body.evaluate(prologue->getTerminator()->getOperand(0), storageType(op.getFactorType()));
}

static void build(KernelBuilder &kernel, const MatmulProblem &problem) {
  graph::Product op = problem.op;
  TileOrder order(problem, tileFor(problem));
  kernel.launch({.warps = warps, .grid = order.count()});
  TilePlace place = order.place(kernel, kernel.clusterIndex());
  Layout layout = rowMajorLayout(tileFor(problem), 1, threadsPerRow, warps);
  Placement tile = Placement::ofMatrix(layout, place.batch, place.m, place.n);

  Type type = op.getBody()->getArgument(0).getType();
  auto multiplyAdd = [&](ValueRange scalars) -> Value {
    Value a = widen(kernel, scalars[0], op.getFactorType(), type);
    Value b = widen(kernel, scalars[1], op.getFactorType(), type);
    if (isa<FloatType>(type))
      return math::FmaOp::create(kernel, a, b, scalars[2]);
    return arith::AddIOp::create(kernel, arith::MulIOp::create(kernel, a, b), scalars[2]);
  };

  Values zeros(problem.bs.size(), kernel.fill(layout, kernel.getZeroAttr(type)));
  Values sums = kernel.loop(0, op.getDepth(), zeros, [&](Dim k, ValueRange before) {
    Value a = gatherFactor(kernel, problem.a, tile, place.batch, Axis::Row, k);
    a = applyPrologue(kernel, op, place, a, k);
    Values after;
    for (auto [b, sum] : llvm::zip_equal(problem.bs, before))
      after.push_back(
          kernel.map(layout, {a, gatherFactor(kernel, b, tile, place.batch, Axis::Column, k), sum},
                     multiplyAdd));
    return after;
  });
  Epilogue(kernel, problem, layout, place).finish(sums);
}

static std::vector<Candidate> propose(const Problem &given) {
  auto problem = std::make_shared<const MatmulProblem>(given);
  // It is there for what nothing else takes, so it is charged far more than any launch costs.
  constexpr double lastResort = 1e6;
  return {{.name = "generic",
           .cost = [](int64_t) { return lastResort; },
           .build = [problem](KernelBuilder &kernel) { build(kernel, *problem); }}};
}

extern const Schedule genericMatmul{
    .name = "generic",
    .tier = Tier::Generic,
    .handles = isProduct,
    .whyIllegal = [](const Problem &) { return std::string(); },
    .propose = propose,
};

} // namespace warpsmith::schedules
