// `--graph-find-sequences`, after `--graph-pack-tokens`. That gives a score to a pair of tokens
// only if they have one owner. The kernel then need not look at other pairs at all.

#include "dialects/graph/Model.h"
#include "passes/graph/Passes.h"
#include "passes/graph/rewrite/Accesses.h"
#include "passes/graph/rewrite/Draft.h"
#include "passes/graph/serving/Tables.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace warpsmith::graph {

#define GEN_PASS_DEF_FINDSEQUENCES
#include "passes/graph/Passes.h.inc"

namespace {

/// The last step of the score region, if it is `owners[query] == owners[key] ? score : -inf`.
arith::SelectOp findSeparation(AttentionOp op, Value owners) {
  if (!op.getScore() || op.getValid() || op.getSpans() || op.getKeys() != shapeOf(owners).front() ||
      op.getQueries() != op.getKeys())
    return nullptr;
  auto select = op.getScore()->back().getOperand(0).getDefiningOp<arith::SelectOp>();
  auto test = select ? select.getCondition().getDefiningOp<arith::CmpIOp>() : nullptr;
  auto isOwnerAlong = [&](Value scalar, unsigned axis) {
    auto load = scalar.getDefiningOp<LoadOp>();
    return load && op.getOperand(load.getTensor()) == owners && isPlain(load.getAddress()) &&
           load.getOffset() == Dim::coordinate(axis);
  };
  unsigned query = op.getBatch().size();
  return test && test.getPredicate() == arith::CmpIPredicate::eq &&
                 isOwnerAlong(test.getLhs(), query) && isOwnerAlong(test.getRhs(), query + 1) &&
                 matchPattern(select.getFalseValue(), m_NegInfFloat())
             ? select
             : nullptr;
}

struct FindSequences : impl::FindSequencesBase<FindSequences> {
  void rewrite(Block &body, const Ranges &) override {
    func::FuncOp model = getOperation();
    Value owners = findTable(model, table::owners);
    if (!owners || !findTable(model, table::starts))
      return;
    for (AttentionOp op : llvm::to_vector(body.getOps<AttentionOp>())) {
      arith::SelectOp separation = findSeparation(op, owners);
      if (!separation)
        continue;
      separation.replaceAllUsesWith(separation.getTrueValue());
      Value starts = useTable(model, table::starts, op);
      Draft draft(op);
      draft.attention->sequences = SequencesAttr::get(&getContext(), draft.addOperand(starts),
                                                      draft.addOperand(owners), nullptr);
      std::move(draft).replace(op);
    }
    dropTables(model);
  }
};

} // namespace
} // namespace warpsmith::graph
