#include "passes/schedules/matmul/MatmulProblem.h"

using namespace mlir;

namespace warpsmith::schedules {

static int instructionsOf(Operation &op) {
  if (isa<arith::ConstantOp, graph::LoadOp>(op))
    return 0;
  // Special functions run at a quarter of the rate of arithmetic, or less.
  return isa<math::MathDialect>(op.getDialect()) || isa<arith::DivFOp>(op) ? 4 : 1;
}

MatmulProblem::MatmulProblem(const Problem &problem)
    : op(cast<graph::Product>(problem.op.getOperation())), target(problem.target),
      card(problem.card), ranges(problem.ranges.withDomain(op.getDomain())),
      allowsTf32(problem.allowsTf32), a(Matrix::left(op)), bs(Matrix::right(op)),
      storesWithTma(target.has(Feature::Tma)), batches(problem.typical(product(op.getBatch()))),
      n(problem.typical(op.getN())), k(problem.typical(op.getDepth())) {
  graph::RowUniformity uniformity(problem.op);
  unsigned m = op.getBatch().size();
  for (Operation &scalar : *op.getBody()) {
    reducesRows |= isa<graph::RowReduceOp>(scalar);
    if (uniformity.isRowUniform(&scalar))
      continue;
    epilogueInstructions += instructionsOf(scalar);
    if (auto load = dyn_cast<graph::LoadOp>(scalar); load && load.getOffset().dependsOn(m))
      loadedBytes += Memory::operand(op, load.getTensor()).elementBytes();
    if (auto store = dyn_cast<graph::StoreOp>(scalar)) {
      int bytes = Memory::result(op, store.getTensor()).elementBytes();
      storedBytes += bytes;
      widestResultBytes = std::clamp(bytes, widestResultBytes, 4);
      std::optional<Matrix> result = Matrix::stored(op, store);
      storesWithTma &= result && (bytes == 2 || bytes == 4) && result->whyNotTma(ranges).empty() &&
                       op.getN().knownDivisor() * bytes % 16 == 0;
    }
  }
}

std::string MatmulProblem::whyNotTensorCores() const {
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
  return "";
}

} // namespace warpsmith::schedules
