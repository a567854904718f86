#include "passes/schedules/matmul/TensorMemoryScales.h"

#include "passes/schedules/matmul/QuantizedStage.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {

TmemRingType ringOfScales(const MatmulPlan &plan, int words) {
  constexpr int mostStages = 4;
  const Quantization &codes = *plan.problem.quantization;
  Type scale = codes.leftScales.front().memory.elementType;
  MLIRContext *context = scale.getContext();
  TmemType tiles[] = {TmemType::get(context, plan.tile.row, plan.depth / codes.block, scale),
                      TmemType::get(context, plan.tile.column, plan.depth / codes.block, scale)};
  int stageWords = TmemRingType::get(context, 1, tiles).getStageWords();
  return TmemRingType::get(context, std::min(words / stageWords, mostStages), tiles);
}

/// The same bytes as a tile of `element`s.
static Value viewAs(KernelBuilder &kernel, Value tile, IntegerType element) {
  auto type = cast<SmemType>(tile.getType());
  int columns = type.getColumns() * type.getElementBytes() * 8 / int(element.getWidth());
  return kernel.reuse(tile, SmemType::get({type.getRows(), columns}, element));
}

/// Negates the NVFP4 blocks of `codes` whose `scales` are negative.
static void negateBlocks(KernelBuilder &kernel, Value codes, Value scales) {
  constexpr uint64_t signsOfBlock = 0x8888888888888888;
  Value blocks = viewAs(kernel, codes, kernel.getI64Type());
  Point shape = cast<SmemType>(blocks.getType()).getShape();
  Layout layout = rowMajorLayout(shape, /*vector=*/1, shape.column, warpsPerWarpgroup);
  Values loaded{kernel.load(blocks, {}, layout),
                kernel.load(viewAs(kernel, scales, kernel.getI8Type()), {}, layout)};
  Value negated = kernel.map(layout, loaded, [&](ValueRange x) {
    Value isNegative = arith::CmpIOp::create(kernel, arith::CmpIPredicate::slt, x[1],
                                             arith::ConstantIntOp::create(kernel, 0, 8));
    Value signs = arith::ConstantIntOp::create(kernel, int64_t(signsOfBlock), 64);
    return arith::SelectOp::create(kernel, isNegative, arith::XOrIOp::create(kernel, x[0], signs),
                                   x[0]);
  });
  StoreOp::create(kernel, negated, blocks);
  PublishOp::create(kernel);
}

/// The tensor cores take scales without signs, so those move into the codes. For weights that was
/// done when they were packed, and activations seldom have any.
static void moveSigns(KernelBuilder &kernel, const MatmulPlan &plan, Value codes, Value scales,
                      TmemType stored) {
  constexpr uint32_t signsOfWord = 0x80808080;
  Layout layout = stored.getLayout(stored.getColumns() / TmemType::scalesPerWord);
  Value words = kernel.load(viewAs(kernel, scales, kernel.getI32Type()), {}, layout);
  Value hasSign = kernel.map(layout, words, [&](ValueRange x) {
    Value signs = arith::AndIOp::create(kernel, x[0], kernel.indices.i32(int32_t(signsOfWord)));
    return arith::CmpIOp::create(kernel, arith::CmpIPredicate::ne, signs, kernel.indices.i32(0));
  });
  // Each warp holds every scale, so all take this branch together.
  kernel.when(AnyOp::create(kernel, hasSign), [&] {
    Side a = plan.side(/*isLeft=*/!plan.swapped);
    Dim first = a.isHalved ? kernel.rank() * a.part : 0;
    negateBlocks(kernel, codes, kernel.subview(scales, first, 0, {a.part, stored.getColumns()}));
  });
}

void moveScales(KernelBuilder &kernel, const MatmulPlan &plan, Ring factors, Ring scales) {
  const Quantization &codes = *plan.problem.quantization;
  kernel.loop(0, plan.steps(), [&](Dim step) {
    Values shared = factors.wait(), stored = scales.acquire();
    QuantizedStage stage(kernel, plan, shared, step * plan.depth);
    auto move = [&](ArrayRef<Matrix> matrices, Value to) {
      auto type = cast<TmemType>(to.getType());
      TmemStoreOp::create(kernel, stage.loadBlocks(matrices, 0, type.getLayout(type.getColumns())),
                          to, 0);
    };
    // The tiles of the codes come first, and then the scales of A.
    constexpr int scalesOfA = 2;
    if (auto type = cast<TmemType>(stored[plan.swapped].getType());
        isa<Float8E4M3FNType>(type.getElementType()))
      moveSigns(kernel, plan, shared[plan.swapped], shared[scalesOfA], type);
    move(codes.leftScales, stored[plan.swapped]);
    move(codes.rightScales, stored[!plan.swapped]);
    scales.commit();
    factors.release();
  });
}

} // namespace warpsmith::schedules
