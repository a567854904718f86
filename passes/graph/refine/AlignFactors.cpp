// `--graph-align-factors`. Where the lines of a factor cannot be proved to start on 16 bytes, a
// rows op makes a copy with a padded pitch. Weights are left to `--graph-pack-weights`.

#include "dialects/graph/Constants.h"
#include "dialects/graph/FusionMarks.h"
#include "passes/graph/Passes.h"
#include "passes/graph/rewrite/Draft.h"

using namespace mlir;

namespace warpsmith::graph {

#define GEN_PASS_DEF_ALIGNFACTORS
#include "passes/graph/Passes.h.inc"

namespace {

void transpose(Strided &matrix) { std::swap(matrix.rowStride, matrix.columnStride); }

struct AlignFactors : impl::AlignFactorsBase<AlignFactors> {
  void rewrite(Block &body, const Ranges &symbols) override {
    ranges = symbols;
    shared = {};
    for (OpKind op : llvm::to_vector(body.getOps<OpKind>())) {
      if (!isa<Product, AttentionOp>(*op))
        continue;
      Draft draft(op);
      draft.attention ? alignHeads(draft, op) : alignProduct(draft, op);
      std::move(draft).replace(op);
    }
    getOperation()->removeAttr(unalignedAttr);
  }

  void alignHeads(Draft &draft, Operation *op) {
    const Dim &queries = draft.domain[draft.domain.size() - 2], &keys = draft.attention->keys;
    alignRows(draft, op, draft.factors[0], queries, draft.depth);
    alignRows(draft, op, draft.factors[1], keys, draft.depth);
    alignRows(draft, op, draft.factors[2], keys, draft.domain.back());
  }

  void alignProduct(Draft &draft, Operation *op) {
    // A copy reads and writes each element once, which a product with less work would notice.
    constexpr int64_t leastWork = 1 << 26, leastUses = 128;
    if (getTypicalValue(product(draft.domain) * draft.depth, ranges, typicalExtent) < leastWork)
      return;
    Dim m = draft.domain[draft.domain.size() - 2], n = draft.domain.back();
    for (auto [number, matrix] : llvm::enumerate(draft.factors)) {
      bool isLeft = number == 0;
      if (matrix.window || (draft.groups && (!isLeft || draft.groups->sources)) ||
          draft.operands[matrix.operand].getDefiningOp<ConstantOp>() ||
          getTypicalValue(isLeft ? n : m, ranges, typicalExtent) < leastUses)
        continue;
      Dim rows = isLeft ? m : draft.depth, columns = isLeft ? draft.depth : n;
      // Tensor cores read bytes only along K.
      bool isBytes = cast<Product>(op).multipliesBytes();
      if (isBytes ? isLeft : matrix.columnStride == 1) {
        alignRows(draft, op, matrix, rows, columns);
        continue;
      }
      transpose(matrix);
      alignRows(draft, op, matrix, columns, rows);
      transpose(matrix);
    }
  }

  /// Copies the matrix, unless its rows are contiguous and aligned.
  void alignRows(Draft &draft, Operation *op, Draft::Matrix &matrix, const Dim &rows,
                 const Dim &columns) {
    Value source = draft.operands[matrix.operand];
    int64_t unit = 8 * lineAlignment / getStorageBits(elementTypeOf(source));
    if (matrix.columnStride == 1 && matrix.rowStride.knownDivisor() % unit == 0 &&
        matrix.offset.knownDivisor() % unit == 0)
      return;

    Draft copy(op->getLoc(), {});
    for (auto [axis, extent] : llvm::enumerate(ArrayRef(draft.domain).drop_back(2)))
      copy.domain.push_back(matrix.offset.dependsOn(axis) ? extent : 1);
    Dim pitch = unit * ceilDiv(columns, unit), start = rowMajor(copy.domain) * rows * pitch;
    copy.domain.append({rows, pitch});
    Dims at = coordinatesOf(copy.domain);
    Dim offset =
        matrix.offset + at[at.size() - 2] * matrix.rowStride + at.back() * matrix.columnStride;
    copy.addCopy(source, offset, columns - 1 - at.back(), copy.domain, ranges);
    matrix = {{start, pitch, 1}, draft.addOperand(shared.create(std::move(copy), op, ranges))};
  }

  /// A product whose size is open may well be large.
  static constexpr int64_t typicalExtent = 1024;

  Ranges ranges;
  SharedRows shared;
};

} // namespace
} // namespace warpsmith::graph
