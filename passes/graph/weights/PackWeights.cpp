// `--graph-pack-weights`. The fast ways to copy a matrix want every line of it to start on 16
// bytes, and are faster still with 128. A constant can be given that at compile time.

#include "dialects/graph/Constants.h"
#include "dialects/graph/evaluate/Evaluate.h"
#include "passes/graph/Passes.h"
#include "passes/graph/rewrite/Draft.h"
#include "support/MappedPages.h"

using namespace mlir;

namespace warpsmith::graph {

#define GEN_PASS_DEF_PACKWEIGHTS
#include "passes/graph/Passes.h.inc"

namespace {

/// Constant matrices seen as lines of `depth` elements along K, with all extents known.
struct Lines {
  ConstantOp source;
  /// The extent of each batch coordinate that moves the matrix; 1 for the others.
  Extents batch;
  Dim offset;
  int64_t count, depth, lineStride, depthStride;
  /// In bytes, of the start of each line.
  int64_t alignment = lineAlignment;

  bool operator==(const Lines &) const = default;

  Type elementType() { return elementTypeOf(source); }
  int64_t elementBytes() { return getStorageBits(elementType()) / 8; }
  int64_t paddedPitch() { return llvm::alignTo(depth, alignment / elementBytes()); }

  bool isAligned() {
    int64_t pitch = depthStride == 1 ? lineStride : depthStride;
    auto fits = [&](int64_t elements) { return elements % (alignment / elementBytes()) == 0; };
    // Tensor cores read bytes only along K.
    return (depthStride == 1 || (lineStride == 1 && elementBytes() > 1)) && fits(pitch) &&
           fits(offset.knownDivisor());
  }
};

std::optional<Lines> describe(const Draft &draft, const Draft::Matrix &matrix, bool isLeft) {
  auto source = draft.operands[matrix.operand].getDefiningOp<ConstantOp>();
  if (!source || matrix.window || !hasData(source) || getStorageBits(elementTypeOf(source)) < 8 ||
      !matrix.offset.symbols().empty())
    return std::nullopt;
  size_t batchRank = draft.domain.size() - 2;
  Dims numbers;
  for (size_t axis = 0; axis < batchRank; ++axis)
    numbers.push_back(matrix.offset.dependsOn(axis) ? draft.domain[axis] : 1);
  numbers.append({draft.domain[batchRank + !isLeft], draft.depth,
                  isLeft ? matrix.rowStride : matrix.columnStride,
                  isLeft ? matrix.columnStride : matrix.rowStride});
  if (!llvm::all_of(numbers, std::mem_fn(&Dim::isConstant)))
    return std::nullopt;
  Extents known = llvm::map_to_vector<4>(numbers, std::mem_fn(&Dim::constantTerm));
  ArrayRef<int64_t> own = ArrayRef(known).drop_front(batchRank);
  return Lines{
      source, Extents(ArrayRef(known).take_front(batchRank)), matrix.offset, own[0], own[1], own[2],
      own[3]};
}

/// A wider alignment is not worth a second copy of weights that something else reads.
int64_t alignmentOfWeights(const Draft &draft, size_t count) {
  int64_t shortest = INT64_MAX;
  for (const Draft::Matrix &matrix : ArrayRef(draft.factors).slice(1, count)) {
    std::optional<Lines> lines = describe(draft, matrix, /*isLeft=*/false);
    if (!lines || !lines->source->hasOneUse())
      return lineAlignment;
    shortest = std::min(shortest, std::min(lines->depth, lines->count) * lines->elementBytes());
  }
  return alignmentOfLines(shortest);
}

ConstantOp pack(Lines lines) {
  int64_t size = lines.elementBytes(), pitch = lines.paddedPitch();
  int64_t total = llvm::product_of(lines.batch) * lines.count;
  ArrayRef<char> from = getBytes(lines.source);
  std::vector<char> packed(total * pitch * size);
  char *next = packed.data();
  forEachCoordinate(lines.batch, [&](ArrayRef<int64_t> at) {
    int64_t start = evaluateDim(lines.offset, {}, at);
    for (int64_t line = 0; line < lines.count; ++line, next += pitch * size)
      for (int64_t k = 0; k < lines.depth; ++k)
        llvm::copy(
            from.slice((start + line * lines.lineStride + k * lines.depthStride) * size, size),
            next + k * size);
  });
  releasePages(from.data(), from.size());
  OpBuilder builder(lines.source);
  return createConstant(builder, lines.source.getLoc(),
                        typeOf(lines.source).withShape({total, pitch}), std::move(packed),
                        lines.source.getName() ? (*lines.source.getName() + ".packed").str() : "");
}

struct PackWeightsPass : impl::PackWeightsBase<PackWeightsPass> {
  using Packed = DenseMap<Value, SmallVector<std::pair<Lines, ConstantOp>, 1>>;

  static ConstantOp packOnce(Lines lines, Packed &packed) {
    // How many coordinates a product has makes no difference to the bytes.
    while (!lines.batch.empty() && lines.batch.back() == 1)
      lines.batch.pop_back();
    auto &known = packed[lines.source];
    for (const auto &[other, constant] : known)
      if (other == lines)
        return constant;
    return known.emplace_back(lines, pack(lines)).second;
  }

  static void packFactors(Product op, Packed &packed) {
    // Their weights were packed when they were found.
    if (op.isQuantized() || op.getGroupsAttr())
      return;
    Draft draft(op);
    int64_t alignment = alignmentOfWeights(draft, op.getBs().size());
    for (auto [number, matrix] : llvm::enumerate(draft.factors)) {
      bool isLeft = number == 0;
      std::optional<Lines> lines = describe(draft, matrix, isLeft);
      if (lines && !isLeft)
        lines->alignment = alignment;
      if (!lines || lines->isAligned())
        continue;
      Dim pitch = lines->paddedPitch();
      matrix = {{rowMajor(toDims(lines->batch)) * lines->count * pitch, isLeft ? pitch : 1,
                 isLeft ? 1 : pitch},
                draft.addOperand(packOnce(*lines, packed))};
    }
    std::move(draft).replace(op);
  }

  void runOnOperation() override {
    Packed packed;
    for (Product op : llvm::to_vector(getOperation().getOps<Product>()))
      packFactors(op, packed);
    for (ConstantOp op : llvm::make_early_inc_range(getOperation().getOps<ConstantOp>()))
      if (op->use_empty())
        op.erase();
  }
};

} // namespace
} // namespace warpsmith::graph
