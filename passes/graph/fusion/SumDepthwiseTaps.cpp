// `--graph-sum-depthwise-taps`: a convolution whose filters each read one channel becomes a map and
// a reduction, for a `rows` kernel. Tensor cores would mostly multiply zeros.

#include "dialects/graph/Model.h"
#include "passes/graph/Passes.h"
#include "passes/graph/rewrite/TensorBuilder.h"
#include "passes/graph/weights/ConstantColumns.h"

using namespace mlir;

namespace warpsmith::graph {

#define GEN_PASS_DEF_SUMDEPTHWISETAPS
#include "passes/graph/Passes.h.inc"

namespace {

bool isDepthwise(DotOp dot, UnfoldOp windows) {
  // A single channel with this many filters fills a tile's columns.
  constexpr int64_t manyFilters = 8;
  return shapeOf(windows).back() == 1 && product(shapeOf(dot)) != 0 &&
         (product(shapeOf(dot).drop_back(2)) != 1 ||
          shapeOf(dot).back().getConstant().value_or(manyFilters) < manyFilters);
}

/// `[batch..., filters, taps]`. Constant weights are stored with those of one tap side by side.
Value getFilters(TensorBuilder &builder, DotOp dot) {
  Value filters = builder.transpose(dot.getRhs());
  ArrayRef<Dim> shape = shapeOf(filters);
  Dim count = product(shape.drop_back());
  auto columns = ConstantColumns::of(builder.reshape(filters, {count, shape.back()}));
  if (!columns)
    return filters;
  ConstantRows rows(elementTypeOf(filters), shape.back().constantTerm(), count.constantTerm());
  columns->forEach([&](int64_t tap, const Array &weights) { rows.set(tap, weights.elements); });
  Value taps = std::move(rows).create(builder, dot.getLoc(), getWeightName(filters) + ".taps");
  return builder.reshape(builder.transpose(taps), shape);
}

/// The terms are `[images..., positions..., batch..., filters, taps]`, so that the sums are
/// computed and stored channels-last.
Value sumTaps(DotOp dot, UnfoldOp windows) {
  TensorBuilder builder(dot.getLoc(), dot);
  ArrayRef<Dim> batch = shapeOf(dot).drop_back(2);
  ArrayRef<Dim> rows = shapeOf(windows).drop_back(windows.getSpatialRank() + 1);
  if (rows.take_front(batch.size()) == batch)
    rows = rows.drop_front(batch.size());
  else
    rows = shapeOf(dot).slice(batch.size(), 1);
  size_t points = batch.size() + rows.size();

  Value inputs = builder.reshapeAxes(dot.getLhs(), batch.size(), 1, rows);
  for (size_t moved = 0; moved < batch.size(); ++moved)
    inputs = builder.moveAxis(inputs, 0, points - 1);
  Dims shape(shapeOf(inputs));
  inputs = builder.reshapeAxes(inputs, points, 0, Dim(1));
  shape.insert(shape.begin() + points, shapeOf(dot).back());
  Value terms = builder.apply<arith::MulFOp>(
      dot.getType().getComputeType(),
      {builder.broadcast(inputs, shape), builder.broadcast(getFilters(builder, dot), shape)});

  shape.back() = 1;
  Value sums =
      ReduceOp::create(builder, dot.getType().withShape(shape), ReduceKind::Sum, terms, points + 1);
  for (size_t moved = 0; moved < batch.size(); ++moved)
    sums = builder.moveAxis(sums, points - 1, 0);
  return builder.reshape(sums, shapeOf(dot));
}

struct SumDepthwiseTaps : impl::SumDepthwiseTapsBase<SumDepthwiseTaps> {
  void rewrite(Block &body, const Ranges &) override {
    for (DotOp dot : llvm::to_vector(body.getOps<DotOp>()))
      if (UnfoldOp windows = UnfoldOp::findBehind(dot.getLhs());
          windows && isa<FloatType>(elementTypeOf(dot)) && isDepthwise(dot, windows))
        dot.replaceAllUsesWith(sumTaps(dot, windows));
    eraseDeadOps(body);
  }
};

} // namespace
} // namespace warpsmith::graph
