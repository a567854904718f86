// Gives one launch to the pointwise kernels in front of an attention that no product absorbed: the
// rotary embeddings of Q and K, and the appends to the caches. Their domains differ in heads and
// positions, so they are laid over each other, and each keeps to its own part by guards.

#include "passes/graph/fusion/Accesses.h"
#include "passes/graph/fusion/Steps.h"

using namespace mlir;

namespace warpsmith::graph {
namespace {

/// The domain that covers both, unless too much of it would be idle.
std::optional<Dims> findCover(ArrayRef<Dim> a, ArrayRef<Dim> b, const Ranges &ranges) {
  constexpr int64_t typicalExtent = 1024, mostGrowth = 16;
  if (a.size() != b.size() || a.back() != b.back())
    return std::nullopt;
  Dims cover;
  for (auto [first, second] : llvm::zip_equal(a, b))
    cover.push_back(ranges.simplify(max(first, second)));
  auto size = [&](ArrayRef<Dim> domain) {
    return getTypicalValue(product(domain), ranges, typicalExtent);
  };
  return size(cover) / mostGrowth <= std::max(size(a), size(b)) ? std::optional(cover)
                                                                : std::nullopt;
}

void confine(Draft &draft, ArrayRef<Dim> cover) {
  Dims limits;
  for (auto [axis, extent] : llvm::enumerate(draft.domain))
    if (extent != cover[axis])
      limits.push_back(extent - 1 - Dim::coordinate(axis));
  addGuards(*draft.body, limits);
  draft.domain = Dims(cover);
}

/// The one op that takes the place of `later`, or null.
RowsOp merge(RowsOp earlier, RowsOp later, const Ranges &ranges) {
  std::optional<Dims> cover = findCover(earlier.getDomain(), later.getDomain(), ranges);
  if (!cover || !llvm::all_of(earlier->getUsers(),
                              [&](Operation *user) { return later->isBeforeInBlock(user); }))
    return nullptr;
  OpBuilder builder(later);
  Draft merged(earlier), added(later);
  confine(merged, *cover);
  confine(added, *cover);
  merged.adoptLoads(added);
  unsigned kept = earlier.getNumResults();
  for (StoreOp store : added.body->getOps<StoreOp>())
    store.setTensor(kept + store.getTensor());
  merged.resultTypes.append(added.resultTypes);
  merged.sources.append(added.sources);
  merged.body->getOperations().splice(merged.body->end(), added.body->getOperations());

  Operation *both = std::move(merged).create(builder);
  earlier->replaceAllUsesWith(both->getResults().take_front(kept));
  later->replaceAllUsesWith(both->getResults().drop_front(kept));
  earlier.erase();
  later.erase();
  return cast<RowsOp>(both);
}

} // namespace

void mergeFeeders(Block &body, const Ranges &ranges) {
  for (AttentionOp op : body.getOps<AttentionOp>()) {
    SmallVector<RowsOp> feeders;
    for (MatrixAttr matrix : {op.getQ(), op.getK(), op.getV()}) {
      auto feeder = op.getOperand(matrix.getOperand()).getDefiningOp<RowsOp>();
      if (isPointwise(feeder) && !llvm::is_contained(feeders, feeder))
        feeders.push_back(feeder);
    }
    llvm::sort(feeders, [](RowsOp a, RowsOp b) { return a->isBeforeInBlock(b); });
    for (size_t next = 1; next < feeders.size(); ++next)
      if (RowsOp both = merge(feeders[next - 1], feeders[next], ranges))
        feeders[next] = both;
  }
}

} // namespace warpsmith::graph
