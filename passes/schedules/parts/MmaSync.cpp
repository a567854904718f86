// mma.sync: each warp multiplies fragments. An f32 product is one tf32 product where that is
// allowed, and otherwise three that together keep f32 accuracy.

#include "passes/schedules/ScalarCode.h"
#include "passes/schedules/parts/MmaEngine.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {

/// The mantissa bits of an f32 that the tensor cores ignore.
static constexpr int32_t belowTf32 = 0x1FFF;

static Value isSmallerThan(KernelBuilder &kernel, Value x, float limit) {
  return arith::CmpFOp::create(kernel, arith::CmpFPredicate::OLT, math::AbsFOp::create(kernel, x),
                               createF32(kernel, limit));
}

/// Applies `Op` to the bits of `x` and a constant.
template <typename Op>
static Value onBits(KernelBuilder &kernel, Value x, int32_t constant) {
  Value bits = arith::BitcastOp::create(kernel, kernel.getI32Type(), x);
  bits = Op::create(kernel, bits, arith::ConstantIntOp::create(kernel, constant, 32));
  return arith::BitcastOp::create(kernel, x.getType(), bits);
}

/// Half a unit is added, and the tensor cores then cut off the rest.
static Value roundedToTf32(KernelBuilder &kernel, Value frag) {
  return kernel.map(layoutOf(frag), frag, [&](ValueRange x) {
    Value rounded = onBits<arith::AddIOp>(kernel, x[0], (belowTf32 + 1) / 2);
    return arith::SelectOp::create(kernel, isSmallerThan(kernel, x[0], 0x1.ffcp127f), rounded,
                                   x[0]);
  });
}

/// The part of each element that the tensor cores see, and the part that they do not. Both are
/// zero for an infinity, which takes part only in the main product.
static std::pair<Value, Value> split(KernelBuilder &kernel, Value frag) {
  Layout layout = layoutOf(frag);
  Value finite = kernel.map(layout, frag, [&](ValueRange x) {
    Value zero = createF32(kernel, 0);
    return arith::SelectOp::create(kernel, isSmallerThan(kernel, x[0], INFINITY), x[0], zero);
  });
  Value low = kernel.map(layout, finite, [&](ValueRange x) {
    return arith::SubFOp::create(kernel, x[0], onBits<arith::AndIOp>(kernel, x[0], ~belowTf32));
  });
  return {finite, low};
}

Type MmaOperands::sumType() const {
  auto tile = dyn_cast<SmemType>(right.getType());
  return graph::getComputeType(tile ? tile.getElementType()
                                    : cast<FragType>(right.getType()).getElementType());
}

static Value issue(KernelBuilder &kernel, const Layout &layout, MmaOperands operands, Value sums) {
  auto [left, right, leftScales, rightScales, isLeftUnsigned, isRightUnsigned] = operands;
  if (leftScales)
    return ScaledMmaOp::create(kernel, left, leftScales, right, rightScales, sums);
  auto mma = [&](Value a, Value b) {
    sums = MmaOp::create(kernel, FragType::get(operands.sumType(), layout), a, b, sums,
                         isLeftUnsigned, isRightUnsigned);
  };
  bool isF32 = cast<FragType>(left.getType()).getElementType().isF32();
  if (isF32 && kernel.allowsTf32) {
    left = roundedToTf32(kernel, left);
    right = roundedToTf32(kernel, right);
  } else if (isF32) {
    auto [leftHigh, leftLow] = split(kernel, left);
    auto [rightHigh, rightLow] = split(kernel, right);
    mma(leftLow, rightHigh);
    mma(leftHigh, rightLow);
  }
  mma(left, right);
  return sums;
}

Value asLeftOperand(KernelBuilder &kernel, Value frag, const Layout &layout, int k, int depth) {
  Type element = cast<FragType>(frag.getType()).getElementType();
  int perRegister = 8 * bytesPerRegister / element.getIntOrFloatBitWidth();
  auto type = FragType::get(element, leftOperandLayout(layout, depth, perRegister));
  return SliceOp::create(kernel, type, frag, 0, k);
}

Value multiplyInSlices(KernelBuilder &kernel, const Layout &layout, int depth, Value left,
                       Value right, Value sums) {
  int elementBytes = cast<SmemType>(right.getType()).getElementBytes();
  int perRegister = bytesPerRegister / elementBytes, slice = instructionBytes / elementBytes;
  for (int k = 0; k < depth; k += slice) {
    Value a = isa<SmemType>(left.getType())
                  ? kernel.load(left, {0, k}, leftOperandLayout(layout, slice, perRegister))
                  : asLeftOperand(kernel, left, layout, k, slice);
    Value b = kernel.load(right, {0, k}, rightOperandLayout(layout, slice, perRegister));
    sums = issue(kernel, layout, {a, b}, sums);
  }
  return sums;
}

static int registers(Point tile, Point warps, const MmaNeeds &needs) {
  constexpr int overhead = 40;
  int rows = tile.row / warps.row, columns = tile.column / warps.column;
  // Two instructions' worth of operands: one being multiplied, and one being loaded.
  return (needs.splitsFactors ? 2 : 1) * (rows * columns / warpSize + 2 * (rows + columns) / 4) +
         overhead;
}

/// The tensor cores' rate in bytes with these factors, as a multiple of their rate with f16.
static double speedOf(const Problem &problem, const MmaNeeds &needs) {
  const MatmulCosts &costs = problem.card.costs->matmul;
  // GeForce cards halve the rate of f32 sums, but not in the block-scaled instruction.
  double unhalved = std::max(costs.unhalvedFlops / problem.card.tensorFlopsPerClock, 1.0);
  if (!needs.codeBits)
    return needs.multipliesIntegers ? unhalved : 1;
  // Where there is wgmma, FP8 mma.sync is made of conversions and 16-bit products.
  if (problem.target.has(Feature::Wgmma))
    return costs.emulatedFp8Speed;
  return (problem.target.has(Feature::BlockScaledMma) ? unhalved : 1) * 8 / needs.codeBits;
}

static double cycles(const Problem &problem, const MmaWork &work) {
  const MatmulCosts &costs = problem.card.costs->matmul;
  double speed = speedOf(problem, work.needs);
  double rate = std::min<double>(problem.card.tensorFlopsPerClock, costs.mmaSyncFlops);
  return work.flops / speed / rate +
         costs.exposedLoads * work.sharedCycles * work.needs.products() / work.warpgroups;
}

const MmaEngine mmaSync{
    .isAsynchronous = false,
    .attentionRates = &Costs::attentionMmaSync,
    .whyIllegal = [](const Target &, const MmaNeeds &) { return std::string(); },
    .smallestTile = [](Point warps) { return Point{16 * warps.row, 16 * warps.column}; },
    .accumulatorLayout = warpAccumulatorLayout,
    .registers = registers,
    .launchRegisters = [](Point) { return 0; },
    .rightReads = [](int, Point warps) { return warps.row; },
    .cycles = cycles,
    .issue = issue,
    .await = [](KernelBuilder &, Value sums, int) { return sums; },
};

} // namespace warpsmith::schedules
