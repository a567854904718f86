// `--graph-fold-padding`: windows read zeros outside their operand, so it need not hold any.

#include "dialects/graph/Constants.h"
#include "dialects/graph/Model.h"
#include "passes/graph/Passes.h"
#include "passes/graph/convolution/Convolutions.h"
#include "passes/graph/rewrite/IndexMaps.h"

using namespace mlir;

namespace warpsmith::graph {

#define GEN_PASS_DEF_FOLDPADDING
#include "passes/graph/Passes.h.inc"

namespace {

bool isZeros(Value tensor) {
  auto constant = skipViews(tensor).getDefiningOp<ConstantOp>();
  return constant && hasData(constant) &&
         llvm::all_of(getBytes(constant), [](char byte) { return byte == 0; });
}

struct Trimmer {
  /// `tensor` without the zeros at the ends of an axis, which are added to `before` and `after`.
  /// Null if it has none.
  Value trim(Value tensor, size_t axis, int depth = 0) {
    // Layouts, groups and the padding of other axes come between.
    constexpr int deepest = 8;
    Operation *op = tensor.getDefiningOp();
    if (!op || depth == deepest)
      return nullptr;
    Dims shape(shapeOf(tensor));
    if (auto concat = dyn_cast<ConcatOp>(op); concat && concat.getAxis() == axis) {
      ValueRange parts = concat.getInputs();
      auto drop = [&](Value part, Dim &padding) {
        padding += shapeOf(part)[axis];
        shape[axis] -= shapeOf(part)[axis];
      };
      for (; parts.size() > 1 && isZeros(parts.front()); parts = parts.drop_front())
        drop(parts.front(), before);
      for (; parts.size() > 1 && isZeros(parts.back()); parts = parts.drop_back())
        drop(parts.back(), after);
      if (parts.size() == concat.getInputs().size())
        return nullptr;
      return parts.size() == 1 ? parts.front() : builder.rebuild(op, parts, shape)->getResult(0);
    }
    std::optional<size_t> from = isView(op) ? findSourceAxis(op, axis) : std::nullopt;
    Value source = from ? trim(op->getOperand(0), *from, depth + 1) : nullptr;
    if (!source)
      return nullptr;
    shape[axis] = shapeOf(source)[*from];
    return builder.rebuild(op, source, shape)->getResult(0);
  }

  /// The axis of a view's operand that becomes `axis`, if the view leaves it as it is.
  std::optional<size_t> findSourceAxis(Operation *view, size_t axis) const {
    ArrayRef<Dim> shape = shapeOf(view->getResult(0));
    Dims index = sourceIndex(view, coordinatesOf(shape), ranges.withDomain(shape));
    size_t from = llvm::find(index, Dim::coordinate(axis)) - index.begin();
    bool isKept = from < index.size() && shapeOf(view->getOperand(0))[from] == shape[axis] &&
                  llvm::count_if(index, [&](const Dim &at) { return at.dependsOn(axis); }) == 1;
    return isKept ? std::optional(from) : std::nullopt;
  }

  ViewBuilder &builder;
  const Ranges &ranges;
  Dim &before, &after;
};

struct FoldPadding : impl::FoldPaddingBase<FoldPadding> {
  void rewrite(Block &body, const Ranges &ranges) override {
    for (UnfoldOp windows : body.getOps<UnfoldOp>()) {
      ViewBuilder builder(windows.getLoc(), windows);
      Dims before(windows.getBefore()), after(windows.getAfter());
      // The axes may have been padded in any order.
      for (Value previous; std::exchange(previous, windows.getInput()) != windows.getInput();)
        for (size_t axis = 0; axis < before.size(); ++axis)
          if (Value trimmed = Trimmer{builder, ranges, before[axis], after[axis]}.trim(
                  windows.getInput(), windows.getLeadRank() + axis))
            windows.setOperand(trimmed);
      windows.setBefore(before);
      windows.setAfter(after);
    }
    eraseDeadOps(body);
  }
};

} // namespace
} // namespace warpsmith::graph
