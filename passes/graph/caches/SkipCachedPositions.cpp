// `--graph-skip-cached-positions`: shrinks the domains of the rows ops that fill caches.

#include "dialects/graph/Caches.h"
#include "dialects/graph/Storage.h"
#include "passes/graph/Passes.h"
#include "passes/graph/caches/NewPositions.h"
#include "passes/graph/rewrite/IndexMaps.h"

using namespace mlir;

namespace warpsmith::graph {

#define GEN_PASS_DEF_SKIPCACHEDPOSITIONS
#include "passes/graph/Passes.h.inc"

namespace {

/// The axis of positions, if `op` stores only caches, and each of their elements at its own point.
std::optional<unsigned> findGrowingAxis(RowsOp op, func::FuncOp model, const Dim &after) {
  ArrayRef<Dim> domain = op.getDomain();
  for (StoreOp store : op.getOps<StoreOp>()) {
    Value result = op.getResult(store.getTensor());
    std::optional<unsigned> output = getOutputNumber(result);
    if (!output || !getContinuedInput(model, *output) || rankOf(result) != int64_t(domain.size()) ||
        store.getOffset() != rowMajor(shapeOf(result)))
      return std::nullopt;
  }
  const Dim *axis = llvm::find(domain.drop_back(), after);
  return axis + 1 < domain.end() ? std::optional(axis - domain.begin()) : std::nullopt;
}

struct SkipCachedPositions : impl::SkipCachedPositionsBase<SkipCachedPositions> {
  void rewrite(Block &body, const Ranges &) override {
    func::FuncOp model = getOperation();
    std::optional<CacheExtents> extents = getCacheExtents(model);
    if (!extents)
      return;
    Dim skipped = extents->before * (1 - Dim::symbol(cache::apart));
    for (RowsOp op : body.getOps<RowsOp>()) {
      std::optional<unsigned> axis = findGrowingAxis(op, model, extents->after);
      if (!axis)
        continue;
      Dims domain(op.getDomain());
      domain[*axis] -= skipped;
      op.setDomain(domain);
      rewriteExpressions(*op.getBody(), [&](const Dim &expression) {
        return expression.substituteCoordinate(*axis, Dim::coordinate(*axis) + skipped);
      });
    }
  }
};

} // namespace

std::pair<Dims, Dims> findNewPositions(RowsOp op) {
  auto model = op->getParentOfType<func::FuncOp>();
  Dims origin(op.getDomain().size(), 0), domain(op.getDomain());
  if (std::optional<CacheExtents> extents = getCacheExtents(model)) {
    if (std::optional<unsigned> axis = findGrowingAxis(op, model, extents->after)) {
      origin[*axis] = extents->before;
      domain[*axis] -= extents->before;
    }
  }
  return {origin, domain};
}

} // namespace warpsmith::graph
