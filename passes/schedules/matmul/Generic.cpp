// The generic matmul: any type and any strides, by plain multiplication and addition. Each thread
// owns a few rows and columns of a tile and reads its factors through the cache.

#include "dialects/graph/Codes.h"
#include "passes/schedules/matmul/Multiplier.h"
#include "passes/schedules/parts/Epilogue.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {

static constexpr int warps = 8, threadsPerRow = 16;

static Point tileFor(const MatmulProblem &problem) {
  int64_t columns = problem.reducesRows ? problem.ranges.bounds(problem.op.getN()).hi : 64;
  if (!problem.reducesRows && !problem.segments.empty())
    columns = llvm::alignTo(columns, *problem.segments.begin());
  return {columns > 64 ? 16 : 64, int(llvm::alignTo(columns, threadsPerRow))};
}

/// Element `k` of each row of `factor`, where the tile's `axis` runs along those rows.
static Value gatherFactor(KernelBuilder &kernel, const Matrix &factor, const Placement &tile,
                          ArrayRef<Dim> batch, Axis axis, const Dim &k) {
  Dim row =
      axis == Axis::Row ? tile.rows.first + Indices::row() : tile.columns.first + Indices::column();
  Layout layout = tile.layout.collapsed(otherAxis(axis));
  if (factor.window)
    return kernel.gather(factor.memory, layout, 1, {},
                         [&](ValueRange) { return factor.locateInWindows(kernel, batch, row, k); });
  if (factor.sources) {
    Value sources = factor.gatherSources(kernel, layout, tile.rows.first, tile.rows.extent);
    return kernel.gather(factor.memory, layout, 1, sources, [&](ValueRange x) {
      Indices &indices = kernel.indices;
      Value isInside =
          arith::CmpIOp::create(kernel, arith::CmpIPredicate::ult, x[0], indices.i32(factor.rows));
      Dim source = indices.bind(arith::SelectOp::create(kernel, isInside, x[0], indices.i32(0)),
                                factor.rows);
      return Place{indices.narrowest(factor.offset + source * factor.pitch + k), isInside};
    });
  }
  Dim offset = factor.offset.substituteCoordinates(batch) +
               (factor.contiguous == Axis::Column ? row * factor.pitch + k * factor.step
                                                  : k * factor.pitch + row * factor.step);
  return kernel.gather(factor.memory, layout, 1, {}, [&](ValueRange) {
    return Place{kernel.indices.narrowest(offset), tile.isInside(kernel, axis)};
  });
}

/// The same for a factor of a quantised product, as f32 values.
static Value gatherDequantized(KernelBuilder &kernel, const MatmulProblem &problem,
                               const Placement &tile, ArrayRef<Dim> batch, Axis axis, size_t factor,
                               const Dim &k) {
  const Quantization &quantization = *problem.quantization;
  auto gatherF32 = [&](const Matrix &matrix, const Dim &column) {
    Value stored = gatherFactor(kernel, matrix, tile, batch, axis, column);
    return kernel.map(layoutOf(stored), stored, [&](ValueRange x) {
      return widen(kernel, x[0], matrix.memory.elementType, kernel.getF32Type());
    });
  };
  bool isA = axis == Axis::Row;
  graph::Product op = problem.op;
  Dim block = quantization.block ? floorDiv(k, quantization.block) : 0, position = k;
  if (!isA && op.hasPreparedCodes())
    position = graph::Interleaving(quantization.rightType, quantization.leftType).positionOf(k);
  Value values = gatherF32(isA ? Matrix::left(op) : Matrix::right(op)[factor], position);
  if (!isA && !quantization.rightZeros.empty())
    values = kernel.apply<arith::SubFOp>(values, gatherF32(quantization.rightZeros[factor], block));
  ArrayRef<Matrix> scales = isA ? quantization.leftScales : quantization.rightScales;
  return scales.empty() ? values
                        : kernel.apply<arith::MulFOp>(values, gatherF32(scales[factor], block));
}

static void build(KernelBuilder &kernel, const MatmulProblem &problem) {
  graph::Product op = problem.op;
  TileOrder order(problem, tileFor(problem));
  Roles{.warps = {warps, 1}}.launch(kernel, order.count());
  TilePlace place = order.place(kernel, kernel.clusterIndex());
  Layout layout = rowMajorLayout(tileFor(problem), 1, threadsPerRow, warps);
  Placement tile = place.placement(layout);

  Type type = problem.sumType();
  auto multiplyAdd = [&](ValueRange scalars) -> Value {
    Value a = widen(kernel, scalars[0], op.getFactorType(), type);
    Value b = widen(kernel, scalars[1], op.getRightType(), type);
    if (isa<FloatType>(type))
      return math::FmaOp::create(kernel, a, b, scalars[2]);
    return arith::AddIOp::create(kernel, arith::MulIOp::create(kernel, a, b), scalars[2]);
  };

  Values zeros(problem.bs.size(), kernel.fill(layout, kernel.getZeroAttr(type)));
  Values sums = kernel.loop(0, op.getDepth(), zeros, [&](Dim k, ValueRange before) {
    auto gather = [&](const Matrix &factor, Axis axis, size_t index) {
      return problem.quantization
                 ? gatherDequantized(kernel, problem, tile, place.batchOfFactors(), axis, index, k)
                 : gatherFactor(kernel, factor, tile, place.batchOfFactors(), axis, k);
    };
    Span depth{k, op.getDepth(), /*mayOverhang=*/false};
    Value a = applyPrologue(kernel, op, place, depth, gather(problem.a, Axis::Row, 0));
    Values after;
    for (auto [index, b, sum] : llvm::enumerate(problem.bs, before))
      after.push_back(kernel.map(layout, {a, gather(b, Axis::Column, index), sum}, multiplyAdd));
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
    .propose = propose,
    .bucketLimitsOf = bucketLimitsOfProduct,
};

} // namespace warpsmith::schedules
