#include "passes/schedules/matmul/Quantization.h"

#include "passes/schedules/matmul/MatmulPlan.h"

#include "mlir/Support/DebugStringHelper.h"

using namespace mlir;
using namespace warpsmith::tile;

namespace warpsmith::schedules {

using Path = Quantization::Path;

static void addBlocks(Quantization &found, graph::Product op, graph::BlocksAttr blocks) {
  found.block = blocks.getSize();
  Dim columns = ceilDiv(op.getDepth(), found.block);
  auto matrixOf = [&](graph::MatrixAttr matrix, bool isLeft) {
    Dim pitch = isLeft ? matrix.getRowStride() : matrix.getColumnStride();
    Dim step = isLeft ? matrix.getColumnStride() : matrix.getRowStride();
    return Matrix{.memory = Memory::operand(op, matrix.getOperand()),
                  .offset = isLeft ? matrix.getOffset() : Matrix::offsetOfRight(op, matrix),
                  .rows = isLeft ? op.getM() : op.getN(),
                  .columns = columns,
                  .pitch = pitch,
                  .step = columns == 1 ? 1 : step,
                  .span = found.block};
  };
  if (blocks.getLeftScales())
    found.leftScales.push_back(matrixOf(blocks.getLeftScales(), /*isLeft=*/true));
  for (graph::MatrixAttr scales : blocks.getScales())
    found.rightScales.push_back(matrixOf(scales, /*isLeft=*/false));
  for (graph::MatrixAttr zeros : blocks.getZeros())
    found.rightZeros.push_back(matrixOf(zeros, /*isLeft=*/false));
}

/// MXFP8, MXFP4 or NVFP4 on both sides.
static bool isStandardPair(const Quantization &found) {
  if (found.leftScales.empty())
    return false;
  Type scale = found.leftScales.front().memory.elementType;
  return isa<Float8E8M0FNUType>(scale)
             ? found.block == 32
             : isa<Float8E4M3FNType>(scale) && found.block == 16 && found.leftType.isFloat(4);
}

std::optional<Quantization> Quantization::of(graph::Product op, const Target &target,
                                             bool inTensorMemory) {
  if (!op.isQuantized())
    return std::nullopt;
  Type left = op.getFactorType();
  Quantization found{Path::Widened, left, op.getRightType(), left};
  if (graph::BlocksAttr blocks = op.getBlocksAttr())
    addBlocks(found, op, blocks);
  if (op.hasPreparedCodes())
    return found;

  if (inTensorMemory && (found.block ? isStandardPair(found) : left.isFloat(8))) {
    found.path = found.block ? Path::BlockScaledInTensorMemory : Path::Fp8InTensorMemory;
  } else if (left.isFloat(8) && !found.block && target.has(Feature::Fp8Mma)) {
    found.path = Path::Fp8;
    // The block-scaled instruction stands in where there is one, and it sums in f32.
    found.promotes = !target.has(Feature::BlockScaledMma);
  } else if (isStandardPair(found) && target.has(Feature::BlockScaledMma)) {
    found.path = Path::BlockScaled;
  } else {
    // Either holds every scaled code exactly.
    bool needsRange =
        found.block && isa<Float8E8M0FNUType>(found.leftScales.front().memory.elementType);
    Builder types(op.getContext());
    found.operandType = needsRange ? types.getBF16Type() : types.getF16Type();
  }
  return found;
}

std::string Quantization::whyNotTiled(graph::Product op) const {
  if (op.hasPreparedCodes() ? !isa<Float16Type, BFloat16Type, Float32Type>(leftType)
                            : block && !isStandardPair(*this))
    return "its codes and scales are in no standard format";
  SmallVector<Matrix> codes(Matrix::right(op));
  if (graph::isCode(leftType))
    codes.push_back(Matrix::left(op));
  for (const Matrix &matrix : codes)
    if (matrix.contiguous != Axis::Column || matrix.step != 1 ||
        (matrix.memory.elementBits() < 8 &&
         (matrix.alignment() == 1 || matrix.columns.knownDivisor() % 2)))
      return "its codes are not whole bytes along K";
  for (const Matrix &matrix : llvm::concat<const Matrix>(rightScales, rightZeros))
    if (Type type = matrix.memory.elementType;
        type != operandType && !isa<Float8E4M3FNType, Float8E8M0FNUType>(type))
      return "its scales or zeros are neither 8-bit floats nor of A's type";
  return "";
}

std::string Quantization::describe() const {
  std::string factors = fmt::format("{} x {}", debugString(leftType), debugString(rightType));
  if (block)
    factors += fmt::format(" in blocks of {}", block);
  if (path == Path::Widened)
    return fmt::format("{}: codes are widened to {} in registers", factors,
                       debugString(operandType));
  if (path == Path::Fp8InTensorMemory)
    return factors + ": native FP8, summed in tensor memory";
  if (path == Path::BlockScaledInTensorMemory)
    return factors + ": native block-scaled MMA, summed in tensor memory";
  if (promotes)
    return factors + ": native FP8, promoted to f32 after each stage";
  return factors + ": native block-scaled MMA";
}

bool suitsQuantization(const MatmulPlan &plan) {
  const MatmulProblem &problem = plan.problem;
  // Only the left operand of wgmma can come from registers.
  if (problem.widensCodes() && plan.mma.isAsynchronous && !plan.swapped)
    return false;
  // A stage holds 16 bytes of each row of codes, or more.
  return plan.depth * problem.quantization->rightType.getIntOrFloatBitWidth() >= 128;
}

/// With few columns, widening is most of the work.
bool pipelinesCodes(const MatmulPlan &plan) {
  return plan.problem.widensCodes() && plan.mma.isAsynchronous && plan.tile.column <= fewRows &&
         plan.depth > pieceDepth;
}

/// A taller tile has too few registers for that, and ptxas would serialise its products.
bool pipelinesCodesAcrossStages(const MatmulPlan &plan) {
  return pipelinesCodes(plan) && plan.groupTile().row == wgmma.smallestTile(plan.warps).row;
}

int promotedColumns(const MatmulPlan &plan) {
  int whole = plan.tile.column;
  bool fits =
      wgmma.registers(plan.groupTile(), plan.warps, {}) + whole / 2 <= plan.registersAvailable();
  return fits || whole % 16 ? whole : whole / 2;
}

int registersForQuantization(const MatmulPlan &plan) {
  const Quantization &quantization = *plan.problem.quantization;
  Point mine = plan.groupTile();
  if (plan.mma.isAsynchronous) {
    // In a pipeline only two pieces are wide at a time, and the others wait as codes.
    int live =
        pipelinesCodes(plan) ? std::min(plan.depth, 2 * pieceDepth + plan.depth / 4) : plan.depth;
    int widened = mine.row * live / plan.problem.perRegister() / (warpsPerWarpgroup * warpSize);
    return quantization.promotes ? promotedColumns(plan) / 2 : widened + mine.row / 8;
  }
  int rows = mine.row / plan.warps.row, columns = mine.column / plan.warps.column;
  switch (quantization.path) {
  case Path::Fp8:
  case Path::Fp8InTensorMemory:
    return quantization.promotes ? plan.accumulatorLayout().registerCount() : 0;
  case Path::BlockScaled:
  case Path::BlockScaledInTensorMemory:
    return rows / 16 + columns / 8;
  case Path::Widened:
    return (columns + (graph::isCode(quantization.leftType) ? rows : 0)) * 3 / 8;
  }
  llvm_unreachable("unknown path");
}

} // namespace warpsmith::schedules
