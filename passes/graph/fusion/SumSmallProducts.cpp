// `--graph-sum-small-products`: tiny products become maps and reductions, for a `rows` kernel.

#include "passes/graph/Passes.h"
#include "passes/graph/fusion/Plan.h"

using namespace mlir;

namespace warpsmith::graph {

#define GEN_PASS_DEF_SUMSMALLPRODUCTS
#include "passes/graph/Passes.h.inc"

Value createSumOfTerms(TensorBuilder &builder, DotOp dot) {
  // The terms are `[batch..., M, N, K]`.
  Dims shape(shapeOf(dot));
  shape.push_back(shapeOf(dot.getLhs()).back());
  size_t depthAxis = shape.size() - 1;
  auto spread = [&](Value factor, size_t axis) {
    Dims own = shape;
    own[axis] = 1;
    return builder.broadcast(builder.reshape(factor, own), shape);
  };
  Value left = spread(dot.getLhs(), depthAxis - 1);
  Value right = spread(builder.transpose(dot.getRhs()), depthAxis - 2);
  Value terms = builder.multiply(dot.getType().getComputeType(), left, right);
  shape.back() = 1;
  Value sums =
      ReduceOp::create(builder, dot.getType().withShape(shape), ReduceKind::Sum, terms, depthAxis);
  return builder.reshape(sums, shapeOf(dot));
}

namespace {

bool isManyAndTiny(DotOp dot, const Ranges &ranges) {
  // Fewer products than this are done in one wave of blocks. With more multiply-adds for each
  // element that they move, arithmetic would take longer than memory.
  constexpr int64_t many = 1024, mostSums = 256, mostTerms = 4096;
  Dim sums = product(shapeOf(dot).take_back(2));
  return ranges.bounds(product(shapeOf(dot).drop_back(2))).hi >= many &&
         ranges.bounds(sums).hi <= mostSums &&
         ranges.bounds(sums * shapeOf(dot.getLhs()).back()).hi <= mostTerms;
}

struct SumSmallProducts : impl::SumSmallProductsBase<SumSmallProducts> {
  using Base::Base;

  void rewrite(Block &body, const Ranges &ranges) override {
    auto dots = llvm::filter_to_vector(body.getOps<DotOp>(),
                                       [&](DotOp dot) { return isManyAndTiny(dot, ranges); });
    Attentions attentions = attention && !dots.empty() ? findAttentions(body) : Attentions();
    for (DotOp dot : dots) {
      if (attentions.interior.contains(dot) || attentions.byOutput.contains(dot))
        continue;
      TensorBuilder builder(dot.getLoc(), dot);
      dot.replaceAllUsesWith(createSumOfTerms(builder, dot));
      dot.erase();
    }
  }
};

} // namespace
} // namespace warpsmith::graph
