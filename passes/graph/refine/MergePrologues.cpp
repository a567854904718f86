// `--graph-merge-prologues`, and the rule for when a rows op can be a prologue.

#include "passes/graph/Passes.h"
#include "passes/graph/fusion/Plan.h"
#include "passes/graph/refine/Boundaries.h"
#include "passes/graph/rewrite/Accesses.h"

using namespace mlir;

namespace warpsmith::graph {

#define GEN_PASS_DEF_MERGEPROLOGUES
#include "passes/graph/Passes.h.inc"

namespace {

/// A reason, or else the load of a rows op that becomes the product's new A.
struct PrologueMatch {
  std::string whyNot;
  LoadOp load;
  Strided matrix;
  /// The rows op's coordinates, over `ranges`, whose domain is the prologue's.
  Dims point;
  Ranges ranges;
};

PrologueMatch matchPrologue(Product op, const Ranges &symbols) {
  MatrixAttr a = op.getA();
  Value left = tensorOf(op, a);
  auto rows = left.getDefiningOp<RowsOp>();
  if (!rows)
    return {"it multiplies whole rows of this result, and a kernel has one main loop"};
  if (llvm::any_of(*rows.getBody(), llvm::IsaPred<RowReduceOp, RowScanOp>))
    return {"it multiplies this result, and a prologue cannot reduce along a row"};
  if (op.isQuantized() || op.multipliesBytes())
    return {"it is a quantised product, and those have no prologue"};
  if (a.getWindow())
    return {"it is a convolution, and a prologue would repeat this for every tap"};
  if (op.getSources())
    return {"it gathers the rows of this result"};
  if (op.getPrologue())
    return {"it has a prologue already"};
  if (!fitsOneTile(op.getN()))
    return {fmt::format("its N is {}, and beyond {} each tile would repeat this as a prologue",
                        op.getN(), maxColumnsInOneTile)};
  if (!rows->hasOneUse() || rows.getNumResults() != 1 || !findLoads(op, left).empty() ||
      llvm::any_of(op.getBs(), [&](MatrixAttr b) { return tensorOf(op, b) == left; }))
    return {"this kernel's results have other uses, so they are stored anyway"};

  Dims shape(op.getDomain());
  shape.back() = op.getDepth();
  Ranges ranges = symbols.withDomain(shape);
  Dims at = coordinatesOf(shape);
  Dim offset =
      a.getOffset() + at[at.size() - 2] * a.getRowStride() + at.back() * a.getColumnStride();
  Dims point = delinearize(offset, rows.getDomain(), ranges);
  StoreOp store = findOnlyStore(*rows.getBody(), 0);
  if (!rows.getInPlace() && store && store.getOffset() == rowMajor(rows.getDomain()))
    for (LoadOp load : rows.getBody()->getOps<LoadOp>())
      if (isPlain(load.getAddress()) && load.getTensorType().getElementType() == op.getFactorType())
        if (auto matrix = asMatrix(substitution(point, ranges)(load.getOffset()), shape, symbols))
          return {"", load, *matrix, point, ranges};
  return {"its left factor must be a strided, aligned matrix in memory, which this kernel makes"};
}

void mergePrologue(Product op, PrologueMatch match) {
  LoadOp load = match.load;
  auto rows = cast<RowsOp>(load->getParentOp());
  Draft pointwise(rows);
  Draft merged(op);
  Block &block = *pointwise.body;
  rewriteExpressions(block, substitution(match.point, match.ranges));
  merged.adoptLoads(pointwise);
  merged.sources.insert(merged.sources.begin(), rows.getLoc());
  merged.factors[0] = {match.matrix, load.getTensor()};
  load.replaceAllUsesWith(block.addArgument(load.getType(), load.getLoc()));
  merged.takePrologue(std::move(pointwise.body));
  std::move(merged).replace({rows, op}, op->getResults());
}

struct MergePrologues : impl::MergeProloguesBase<MergePrologues> {
  void rewrite(Block &body, const Ranges &ranges) override {
    for (Product op : llvm::to_vector(body.getOps<Product>()))
      if (PrologueMatch match = matchPrologue(op, ranges); match.load)
        mergePrologue(op, std::move(match));
  }
};

} // namespace

std::string whyNotPrologue(Product op, const Ranges &ranges) {
  return matchPrologue(op, ranges).whyNot;
}

} // namespace warpsmith::graph
