#include "passes/schedules/matmul/MatmulProblem.h"

#include <numeric>

using namespace mlir;

namespace warpsmith::schedules {

Straddles::Straddles(const Dim &pitch, int elementBytes) {
  int64_t bytes = pitch.getConstant().value_or(0) * elementBytes;
  auto misalignedShare = [&](int unit) { return 1 - 1.0 * std::gcd(bytes, unit) / unit; };
  lines = misalignedShare(128);
  sectors = misalignedShare(32);
}

MatmulProblem::MatmulProblem(const Problem &problem)
    : Results(problem), op(cast<graph::Product>(problem.op.getOperation())), target(problem.target),
      card(problem.card), ranges(problem.ranges.withDomain(op.getDomain())),
      allowsTf32(problem.allowsTf32), a(Matrix::left(op).inBytes()),
      bs(llvm::map_to_vector<2>(Matrix::right(op), std::mem_fn(&Matrix::inBytes))),
      quantization(Quantization::of(op, target)), batches(problem.typical(product(op.getBatch()))),
      n(problem.typical(op.getN())), k(problem.typical(op.getDepth())),
      largestM(ranges.bounds(op.getM()).hi),
      isFedByKernel(
          isa_and_present<graph::OpKind>(op->getOperand(op.getA().getOperand()).getDefiningOp())),
      aStraddles(a), bStraddles(bs.front()), resultStraddles(n, widestResultBytes),
      bitsOfOperand(quantization ? quantization->operandType.getIntOrFloatBitWidth()
                                 : a.memory.elementBits()) {}

std::string MatmulProblem::whyNotTensorCores() const {
  if (quantization)
    return quantization->whyNotTiled(op);
  if (!isa<Float16Type, BFloat16Type, Float32Type>(op.getFactorType()))
    return "its factors are not f16, bf16 or f32";
  if (bs.front().contiguous != bs.back().contiguous)
    return "its gate and up weights are laid out differently";
  return "";
}

std::string MatmulProblem::whyNotTma() const {
  if (!target.has(Feature::Tma))
    return whyLacks(target, Feature::Tma);
  if (std::string why = whyNotTensorCores(); !why.empty())
    return why;
  if (ranges.bounds(op.getDepth()).lo < 1)
    return "K may be 0, which a tensor map cannot describe";
  if (std::string why = a.whyNotTma(ranges); !why.empty())
    return "A " + why;
  for (const Matrix &b : bs)
    if (std::string why = b.whyNotTma(ranges); !why.empty())
      return "B " + why;
  if (quantization)
    for (const Matrix &blocks : llvm::concat<const Matrix>(
             quantization->leftScales, quantization->rightScales, quantization->rightZeros))
      if (std::string why = blocks.whyNotTma(ranges); !why.empty())
        return "a matrix of scales " + why;
  return "";
}

bool MatmulProblem::canMoveTilesAlong(tile::Axis axis) const {
  constexpr int vector = 16;
  if (axis == tile::Axis::Column)
    return op.getN().knownDivisor() % vector == 0;
  return a.contiguous == tile::Axis::Column || op.getM().knownDivisor() % vector == 0;
}

} // namespace warpsmith::schedules
