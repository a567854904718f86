// `--graph-fold-sinks`. A sink is one more score in each row, which has no value. It takes the
// share `exp(sink) / (exp(sink) + sum)` of the weight, and leaves the others their proportions.

#include "dialects/graph/Model.h"
#include "dialects/graph/ScalarConstants.h"
#include "passes/graph/Passes.h"
#include "passes/graph/fusion/Softmax.h"
#include "passes/graph/rewrite/TensorBuilder.h"

using namespace mlir;

namespace warpsmith::graph {

#define GEN_PASS_DEF_FOLDSINKS
#include "passes/graph/Passes.h.inc"

namespace {

Value attendWithoutSinks(DotOp second, const SoftmaxWithSinks &softmax) {
  TensorBuilder builder(second.getLoc(), second);
  // A row without any other key gives all its weight to the sink.
  Value weights = createSoftmax(builder, {.scores = softmax.scores, .zeroesDeadRows = true},
                                second.getLhs().getType());
  Value output = DotOp::create(builder, second.getType().withElementType(builder.getF32Type()),
                               weights, second.getRhs());

  Dims perRow(shapeOf(second));
  perRow.back() = 1;
  auto alongRows = [&](Value column) {
    return builder.broadcast(builder.reshape(column, perRow), shapeOf(second));
  };
  Value totals = alongRows(createLogSumExp(builder, softmax.scores));
  return builder.map(
      second.getType(), {output, totals, alongRows(softmax.sinks)}, [&](ValueRange x) {
        Value odds = math::ExpOp::create(builder, arith::SubFOp::create(builder, x[2], x[1]));
        return arith::DivFOp::create(builder, x[0],
                                     arith::AddFOp::create(builder, odds, createF32(builder, 1)));
      });
}

struct FoldSinks : impl::FoldSinksBase<FoldSinks> {
  void rewrite(Block &body, const Ranges &) override {
    for (DotOp dot : llvm::to_vector(body.getOps<DotOp>()))
      if (dot.getType().getComputeType().isF32())
        if (std::optional<SoftmaxWithSinks> softmax = matchSoftmaxWithSinks(dot))
          dot.replaceAllUsesWith(attendWithoutSinks(dot, *softmax));
    eraseDeadOps(body);
  }
};

} // namespace
} // namespace warpsmith::graph
