// `--graph-split-reductions`: one kernel reduces pieces of the rows, and a second their results.

#include "passes/graph/Passes.h"
#include "passes/graph/fusion/Plan.h"
#include "passes/graph/rewrite/TensorBuilder.h"

using namespace mlir;

namespace warpsmith::graph {

#define GEN_PASS_DEF_SPLITREDUCTIONS
#include "passes/graph/Passes.h.inc"

namespace {

/// One block keeps a piece in its registers.
constexpr int64_t pieceLength = 4096;

bool isWorthSplitting(ReduceOp op, const Ranges &ranges) {
  // More rows than this draw most of a card's bandwidth, and a shorter one is done in about the
  // time of a launch. An extent that is merely left open is usually short.
  constexpr int64_t mostRows = 32, leastLength = 1 << 17, openExtent = 1 << 20;
  Interval length = ranges.bounds(shapeOf(op.getInput())[op.getAxis()]);
  return ranges.bounds(product(shapeOf(op))).hi <= mostRows &&
         (length.lo >= leastLength || length.hi > openExtent);
}

void split(ReduceOp op) {
  TensorBuilder builder(op.getLoc(), op);
  int64_t axis = op.getAxis();
  Type scalar = op.getType().getComputeType();
  auto typeWith = [&](ArrayRef<Dim> extents) {
    Dims shape(shapeOf(op));
    shape.insert(shape.erase(shape.begin() + axis), extents.begin(), extents.end());
    return op.getType().withElementType(scalar).withShape(shape);
  };
  Dim length = shapeOf(op.getInput())[axis], pieces = ceilDiv(length, pieceLength);

  // The padding's value may not fit the storage type.
  Value rows = builder.copy(op.getInput(), scalar);
  if (Dim missing = pieces * pieceLength - length; missing != 0) {
    Value padding = builder.identity(typeWith(missing), op.getKind());
    rows = ConcatOp::create(builder, typeWith(length + missing), ValueRange{rows, padding}, axis);
  }
  Value cut = ReshapeOp::create(builder, typeWith({pieces, pieceLength}), rows);
  Value partial = builder.reduce(op.getKind(), cut, axis + 1);
  op.getInputMutable().set(ReshapeOp::create(builder, typeWith(pieces), partial));
}

struct SplitReductions : impl::SplitReductionsBase<SplitReductions> {
  using Base::Base;

  void rewrite(Block &body, const Ranges &ranges) override {
    // An attention's kernel does its own softmax.
    Attentions attentions = attention ? findAttentions(body) : Attentions();
    for (ReduceOp op : llvm::to_vector(body.getOps<ReduceOp>()))
      if (!attentions.interior.contains(op) && isWorthSplitting(op, ranges))
        split(op);
  }
};

} // namespace
} // namespace warpsmith::graph
