// `--graph-merge-attention-inputs`: one launch does the rotary embeddings and cache appends that no
// projection absorbed.

#include "passes/graph/Passes.h"
#include "passes/graph/rewrite/Accesses.h"
#include "passes/graph/rewrite/Draft.h"

using namespace mlir;

namespace warpsmith::graph {

#define GEN_PASS_DEF_MERGEATTENTIONINPUTS
#include "passes/graph/Passes.h.inc"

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
  auto results = llvm::to_vector(llvm::concat<Value>(earlier.getResults(), later.getResults()));
  return cast<RowsOp>(*std::move(merged).replace({earlier, later}, results));
}

struct MergeAttentionInputs : impl::MergeAttentionInputsBase<MergeAttentionInputs> {
  void rewrite(Block &body, const Ranges &ranges) override {
    for (AttentionOp op : body.getOps<AttentionOp>()) {
      SmallVector<RowsOp> producers;
      for (MatrixAttr matrix : {op.getQ(), op.getK(), op.getV()}) {
        auto producer = tensorOf(op, matrix).getDefiningOp<RowsOp>();
        if (isPointwise(producer) && !llvm::is_contained(producers, producer))
          producers.push_back(producer);
      }
      llvm::sort(producers, [](RowsOp a, RowsOp b) { return a->isBeforeInBlock(b); });
      for (size_t next = 1; next < producers.size(); ++next)
        if (RowsOp both = merge(producers[next - 1], producers[next], ranges))
          producers[next] = both;
    }
  }
};

} // namespace
} // namespace warpsmith::graph
