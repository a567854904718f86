// `--graph-arrange-filters`. A file holds a filter's taps last, and a product reads its channels
// last. No strided matrix describes the file's order, so without this pass each run would copy
// the filter.

#include "dialects/graph/Constants.h"
#include "dialects/graph/Model.h"
#include "dialects/graph/evaluate/Symbolic.h"
#include "passes/graph/Passes.h"
#include "passes/graph/convolution/Convolutions.h"
#include "passes/graph/rewrite/Accesses.h"
#include "passes/graph/simplify/Rewrites.h"
#include "passes/graph/weights/ConstantColumns.h"
#include "support/MappedPages.h"
#include "support/Parallel.h"

using namespace mlir;

namespace warpsmith::graph {

#define GEN_PASS_DEF_ARRANGEFILTERS
#include "passes/graph/Passes.h.inc"

namespace {

/// Evaluates the gather that sorts constant taps into phases, if it was too large for
/// `--graph-simplify`.
void foldPhases(GatherOp gather) {
  constexpr int64_t mostElements = 1 << 26;
  auto onlyMoves = [](Operation *op) {
    auto constant = dyn_cast<ConstantOp>(op);
    return (constant ? hasData(constant) : isView(op) || isa<ConcatOp, GatherOp>(op)) &&
           typeOf(op->getResult(0)).getNumElements().getConstant().value_or(INT64_MAX) <=
               mostElements;
  };
  if (dependsOnInputs(gather) || !llvm::all_of(findOpsBehind(gather), onlyMoves))
    return;
  TensorBuilder builder(gather.getLoc(), gather);
  if (Value constant = foldSubgraph(builder, gather))
    gather.replaceAllUsesWith(constant);
}

/// Where each element of a view of `constant` lies in it, if that is known now.
std::optional<Dim> findOffset(Value view, ConstantOp constant) {
  Ranges ranges = Ranges().withDomain(shapeOf(view));
  auto [source, index] = skipViews({view, coordinatesOf(shapeOf(view))}, ranges);
  Dim offset = ranges.simplify(linearize(index, shapeOf(source)));
  return source == constant && offset.symbols().empty() ? std::optional(offset) : std::nullopt;
}

template <size_t Size>
void copyElements(const char *from, ArrayRef<int64_t> offsets, char *to) {
  for (auto [index, offset] : llvm::enumerate(offsets))
    std::memcpy(to + index * Size, from + offset * int64_t{Size}, Size);
}

/// A right factor that is a constant with contiguous filters, if `factor` is a view of a constant
/// that a product cannot read in place; or null.
Value arrange(ViewBuilder &builder, Value factor) {
  auto constant = skipViews(factor).getDefiningOp<ConstantOp>();
  int64_t count = typeOf(factor).getNumElements().getConstant().value_or(0);
  int64_t size = getStorageBits(elementTypeOf(factor)) / 8;
  if (!constant || !hasData(constant) || count == 0 ||
      count > constant.getValue().getNumElements() || (size != 2 && size != 4))
    return nullptr;
  if (std::optional<Dim> offset = findOffset(factor, constant);
      !offset || asMatrix(*offset, shapeOf(factor), Ranges()))
    return nullptr;
  Value filters = builder.stackFilters(factor);
  std::optional<Dim> offset = findOffset(filters, constant);
  auto offsets = offset ? tabulate(*offset, shapeOf(filters), 1) : std::nullopt;
  if (!offsets)
    return nullptr;

  ArrayRef<char> from = getBytes(constant);
  std::vector<char> bytes(count * size);
  Dim start = offset->substituteCoordinate(1, 0);
  parallelFor(shapeOf(filters).front().constantTerm(), [&](size_t filter) {
    (size == 2 ? copyElements<2>
               : copyElements<4>)(from.data() + evaluateDim(start, {}, int64_t(filter)) * size,
                                  *offsets, bytes.data() + filter * offsets->size() * size);
  });
  releasePages(from.data(), from.size());
  Value arranged = createConstant(builder, constant.getLoc(), typeOf(filters), std::move(bytes),
                                  constant.getName().value_or(""));
  return builder.unstackFilters(arranged, shapeOf(factor));
}

struct ArrangeFilters : impl::ArrangeFiltersBase<ArrangeFilters> {
  void rewrite(Block &body, const Ranges &) override {
    DenseMap<Value, Value> arranged;
    for (DotOp dot : body.getOps<DotOp>()) {
      auto gather = skipViews(dot.getRhs()).getDefiningOp<GatherOp>();
      if (gather && UnfoldOp::findBehind(dot.getLhs()))
        foldPhases(gather);
      ViewBuilder builder(dot.getLoc(), dot);
      auto [known, isNew] = arranged.try_emplace(dot.getRhs());
      if (isNew)
        known->second = arrange(builder, dot.getRhs());
      if (known->second)
        dot.getRhsMutable().assign(known->second);
    }
    eraseDeadOps(body);
  }
};

} // namespace
} // namespace warpsmith::graph
