#include "passes/schedules/matmul/MatmulProblem.h"

#include "dialects/graph/Caches.h"

#include "dialects/graph/Moments.h"

using namespace mlir;

namespace warpsmith::schedules {

/// Whether it can be bound by the time to read constant weights, as in decoding.
static bool streamsWeights(const MatmulProblem &problem) {
  constexpr int64_t manyWeights = 1 << 21;
  if (problem.ranges.bounds(problem.op.getM()).lo > fewRows ||
      double(problem.n) * double(problem.k) * double(problem.bs.size()) < manyWeights)
    return false;
  auto areConstant = [](ArrayRef<Matrix> matrices) {
    return llvm::all_of(matrices, [](const Matrix &matrix) {
      return matrix.memory.kind == tile::MemoryKind::Constant;
    });
  };
  const std::optional<Quantization> &codes = problem.quantization;
  return areConstant(problem.bs) &&
         (!codes || (areConstant(codes->rightScales) && areConstant(codes->rightZeros)));
}

static bool isPlainProduct(const MatmulProblem &problem) {
  auto isAligned = [](const Matrix &matrix) { return matrix.alignment() % 8 == 0; };
  auto convolves = [](graph::Product other) { return bool(other.getA().getWindow()); };
  // A 1x1 convolution has no window. Its constants were fitted with those of its neighbours.
  return problem.target.has(Feature::Wgmma) && problem.operandBits == 16 && !problem.quantization &&
         !problem.runs && !problem.op.getPrologue() && !problem.op.getChainAttr() &&
         product(problem.op.getBatch()) == 1 && problem.a.contiguous == tile::Axis::Column &&
         llvm::none_of(problem.op->getBlock()->getOps<graph::Product>(), convolves) &&
         isAligned(problem.a) && llvm::all_of(problem.bs, isAligned);
}

MatmulProblem::MatmulProblem(const Problem &given, tile::CopyEngine engine, bool inTensorMemory)
    : Results(given), op(cast<graph::Product>(given.op.getOperation())),
      a(Matrix::left(op).inBytes()),
      bs(llvm::map_to_vector<2>(Matrix::right(op), std::mem_fn(&Matrix::inBytes))),
      quantization(Quantization::of(op, target, inTensorMemory)), runs(Runs::of(op)),
      operandBits(quantization ? quantization->operandType.getIntOrFloatBitWidth()
                               : a.memory.elementBits()),
      sources{engine}, batches(given.typical(product(op.getBatch()))), n(given.typical(op.getN())),
      k(given.typical(op.getDepth())), largestM(ranges.bounds(op.getM()).hi), aDensity(a.density()),
      isFedByKernel(
          isa_and_present<graph::OpKind>(op->getOperand(op.getA().getOperand()).getDefiningOp())),
      aStraddles(a.rowPitch(), a.memory.elementBytes()),
      bStraddles(bs[0].pitch, bs[0].memory.elementBytes()), resultStraddles(n, widestResultBytes) {
  sources.choose(*this, a, "A");
  for (Matrix &b : bs)
    sources.choose(*this, b, "B");
  if (quantization)
    for (Matrix &blocks : llvm::concat<Matrix>(quantization->leftScales, quantization->rightScales,
                                               quantization->rightZeros))
      sources.choose(*this, blocks, "a matrix of scales");

  isPlain = isPlainProduct(*this);
  // A tile must not store past the end of its run.
  storesWithTma &= !runs;
  canFetchWeightsEarly = isFedByKernel && target.has(Feature::GridDependency) && !runs &&
                         !a.window && streamsWeights(*this);

  bool isTransposed = a.contiguous == tile::Axis::Row || bs[0].contiguous == tile::Axis::Row;
  needs = {.splitsFactors = elementBytes() == 4 && !allowsTf32,
           .transposesOtherWidth = (elementBytes() == 4 || op.multipliesBytes()) && isTransposed,
           .widensBoth = widensCodes() && graph::isCode(op.getFactorType()),
           .hasPrologue = op.getPrologue() != nullptr,
           .codeBits = quantization && !widensCodes() ? operandBits : 0,
           .multipliesIntegers = op.multipliesBytes()};
}

std::string MatmulProblem::whyIllegal(const MmaEngine &mma) const {
  if (std::string why = mma.whyIllegal(target, needs); !why.empty())
    return why;
  if (quantization) {
    std::string why = quantization->whyNotTiled(op);
    return why.empty() ? sources.whyIllegal : why;
  }
  if (!isa<Float16Type, BFloat16Type, Float32Type>(op.getFactorType()) && !op.multipliesBytes())
    return "its factors are not f16, bf16, f32 or 8-bit integers";
  if (bs.front().contiguous != bs.back().contiguous)
    return "its gate and up weights are laid out differently";
  return sources.whyIllegal;
}

bool MatmulProblem::dividesRows() const {
  auto isRearranged = [](graph::StoreOp store) { return !isLinear(store.getOffset()); };
  return a.window || (!op->hasAttr(graph::appendsAttr) &&
                      llvm::any_of(op.getBody()->getOps<graph::StoreOp>(), isRearranged));
}

bool MatmulProblem::canMoveTilesAlong(tile::Axis axis) const {
  constexpr int vector = 16;
  if (axis == tile::Axis::Column)
    return op.getN().knownDivisor() % vector == 0;
  if (runs || (!moments.empty() && op.getM().knownDivisor() % graph::pieceRows))
    return false;
  return a.contiguous == tile::Axis::Column || op.getM().knownDivisor() % vector == 0;
}

/// A convolution's rows are pixels, of which there may be millions.
BucketLimits bucketLimitsOfProduct(const Problem &problem) {
  auto product = cast<graph::Product>(problem.op.getOperation());
  // The pixels of a batch of images may fill only a few waves of tiles, if the result is narrow.
  constexpr int64_t pixels = 1 << 19, narrow = 256;
  bool convolves = bool(product.getA().getWindow());
  BucketLimits limits;
  if (convolves || problem.ranges.bounds(product.getN()).hi <= narrow)
    limits = {.mostKernels = convolves ? 18u : 14u, .largestSample = pixels, .sparseSizes = pixels};
  // An M just above a round number needs other tiles than that number, which coarse samples miss.
  if (MatmulProblem(problem).isPlain) {
    limits.mostKernels = 16;
    limits.fineness = 4;
  }
  return limits;
}

} // namespace warpsmith::schedules
