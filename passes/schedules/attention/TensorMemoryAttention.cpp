#include "passes/schedules/attention/TensorMemoryAttention.h"

#include "passes/schedules/parts/Epilogue.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {

/// The types of the ring of scores, and of the ring of the output.
static std::pair<TmemRingType, TmemRingType> ringTypes(const AttentionPlan &plan) {
  MLIRContext *context = plan.problem.op.getContext();
  auto tile = [&](int columns, Type element) {
    return TmemType::get(context, plan.groupRows(), columns, element);
  };
  Type f32 = Float32Type::get(context);
  return {TmemRingType::get(context, 1, tile(plan.tile.column, f32)),
          TmemRingType::get(context, 1,
                            {tile(plan.valueTile().getColumns(), f32),
                             tile(plan.tile.column, plan.problem.op.getFactorType())})};
}

bool TensorMemoryAttention::fits(const AttentionPlan &plan) {
  auto [scores, output] = ringTypes(plan);
  return plan.groups * (scores.getWords() + output.getWords()) <= TmemType::wordsPerLane;
}

TensorMemoryAttention::TensorMemoryAttention(KernelBuilder &kernel, const AttentionPlan &plan)
    : kernel(kernel), plan(plan), scoreRing(tensorMemoryRing(kernel, ringTypes(plan).first)),
      outputRing(tensorMemoryRing(kernel, ringTypes(plan).second)) {}

void TensorMemoryAttention::issue(const QueryTile &tile, Value queries, Ring queryRing,
                                  Ring keyRing, Ring valueRing) {
  auto score = [&] {
    Value keys = keyRing.wait()[0], scores = scoreRing.acquire()[0];
    Value adds = arith::ConstantOp::create(kernel, kernel.getBoolAttr(false));
    TmemMmaOp::create(kernel, queries, keys, scores, adds, Value(), Value());
    scoreRing.commit();
    keyRing.release();
  };
  auto accumulate = [&](const Dim &block) {
    Value values = TransposeOp::create(kernel, valueRing.wait()[0]);
    Values stage = outputRing.wait();
    TmemMmaOp::create(kernel, stage[1], values, stage[0], kernel.indices.isNonNegative(block - 1),
                      Value(), Value());
    outputRing.release();
    valueRing.release();
  };
  score();
  kernel.loop(1, tile.blocks, [&](Dim block) {
    score();
    accumulate(block - 1);
  });
  queryRing.release();
  accumulate(tile.blocks - 1);
}

Value TensorMemoryAttention::load(Value tile, int first, int columns) {
  Layout layout = cast<TmemType>(tile.getType()).getLayout(columns);
  return TmemLoadOp::create(kernel, FragType::get(kernel.getF32Type(), layout), tile, first);
}

/// The first block's product replaces the output, so then there is nothing to rescale.
void TensorMemoryAttention::rescale(Value output, Value factors, const Dim &block) {
  constexpr int slab = 32;
  Value changes = kernel.map(layoutOf(factors), factors, [&](ValueRange x) {
    return arith::CmpFOp::create(kernel, arith::CmpFPredicate::UNE, x[0], createF32(kernel, 1));
  });
  Value isNeeded =
      kernel.both(AnyOp::create(kernel, changes), kernel.indices.isNonNegative(block - 1));
  kernel.when(isNeeded, [&] {
    for (int first = 0; first < plan.valueSize(); first += slab) {
      Value part = load(output, first, std::min(slab, plan.valueSize() - first));
      TmemStoreOp::create(kernel, kernel.apply<arith::MulFOp>(part, factors), output, first);
    }
  });
}

void TensorMemoryAttention::attend(const QueryTile &tile, Value staging) {
  OnlineSoftmax softmax(kernel, plan, tile);
  Partial start = softmax.start(plan.scoreLayout());
  Partial total = kernel.loop(0, tile.blocks, start, [&](Dim block, const Partial &before) {
    Value scores = load(scoreRing.wait()[0], 0, plan.tile.column);
    scoreRing.release();
    OnlineSoftmax::Step step = softmax.stepApart(before, scores, block);
    Values stage = outputRing.acquire();
    TmemStoreOp::create(kernel, step.probabilities, stage[1], 0);
    rescale(stage[0], step.output, block);
    outputRing.commit();
    return Partial{step.max, step.sum};
  });
  total.sum = softmax.totalOf(total.sum);

  // The stage comes back with the last product, and stays here for the next tile's first block.
  Value output = outputRing.acquire()[0];
  Values ofSlab;
  auto fetch = [&](int index, Point origin, Point shape) {
    if (index == 0) {
      total.output = load(output, origin.column, shape.column);
      ofSlab = softmax.finish(total);
    }
    return ofSlab[index];
  };
  Epilogue(kernel, plan.problem, plan.outputLayout(), tile.place)
      .finishInSlabs(fetch, staging, /*isSlim=*/false);
}

} // namespace warpsmith::schedules
