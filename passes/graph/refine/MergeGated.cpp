// `--graph-merge-gated`, and the rule for when two products can be a gated pair.

#include "passes/graph/Passes.h"
#include "passes/graph/fusion/Plan.h"
#include "passes/graph/refine/Boundaries.h"
#include "passes/graph/rewrite/Accesses.h"

using namespace mlir;

namespace warpsmith::graph {

#define GEN_PASS_DEF_MERGEGATED
#include "passes/graph/Passes.h.inc"

namespace {

/// Whether one kernel can turn the right factors of both into values in the same way.
bool areQuantizedAlike(Product first, Product second) {
  auto describe = [](Product op) {
    BlocksAttr blocks = op.getBlocksAttr();
    auto typeIn = [&](ArrayRef<MatrixAttr> list) {
      return list.empty() ? Type() : elementTypeOf(tensorOf(op, list.front()));
    };
    MatrixAttr left = blocks ? blocks.getLeftScales() : nullptr;
    return std::tuple(op.getRightType(), blocks ? blocks.getSize() : 0,
                      blocks ? typeIn(blocks.getScales()) : Type(),
                      blocks ? typeIn(blocks.getZeros()) : Type(),
                      left ? tensorOf(op, left) : Value(),
                      left ? Dims{left.getOffset(), left.getRowStride()} : Dims());
  };
  return describe(first) == describe(second);
}

bool areGroupedAlike(Product first, Product second) {
  auto describe = [](Product op) {
    GroupsAttr groups = op.getGroupsAttr();
    return groups ? std::tuple(op->getOperand(groups.getOperand()), groups.getCount(),
                               groups.getStride())
                  : std::tuple<Value, int64_t, int64_t>();
  };
  return describe(first) == describe(second);
}

bool shareLeftFactor(Product first, Product second) {
  MatrixAttr a = first.getA(), b = second.getA();
  auto isSimple = [](Product op) {
    return op.getBs().size() == 1 && !op.getPrologue() && !op.getSources();
  };
  return isSimple(first) && isSimple(second) && first.getDomain() == second.getDomain() &&
         first.getDepth() == second.getDepth() && tensorOf(first, a) == tensorOf(second, b) &&
         a.getOffset() == b.getOffset() && a.getRowStride() == b.getRowStride() &&
         a.getColumnStride() == b.getColumnStride() && a.getWindow() == b.getWindow();
}

/// A row reduction needs its whole row in one tile, and a gated pair has two accumulators.
bool fitsTwice(Product op) {
  return op.getBody()->getOps<RowReduceOp>().empty() || fitsOneTile(2 * op.getN());
}

void mergeGated(Product first, Product second) {
  Draft gate(first);
  Draft merged(second);
  for (LoadOp load : merged.body->getOps<LoadOp>()) {
    auto result = dyn_cast<OpResult>(merged.operands[load.getTensor()]);
    if (result && result.getOwner() == first)
      load.replaceAllUsesWith(findOnlyStore(*gate.body, result.getResultNumber()).getValue());
  }
  for (StoreOp store : llvm::make_early_inc_range(gate.body->getOps<StoreOp>()))
    store.erase();
  merged.adoptLoads(gate);
  merged.sources.insert(merged.sources.begin(), first.getLoc());

  BlockArgument sum = gate.body->getArgument(0);
  sum.replaceAllUsesWith(merged.body->insertArgument(0U, sum.getType(), sum.getLoc()));
  merged.body->getOperations().splice(merged.body->begin(), gate.body->getOperations());
  auto moveMatrix = [&](ArrayRef<Draft::Matrix> from, SmallVectorImpl<Draft::Matrix> &to) {
    if (from.empty())
      return;
    Draft::Matrix matrix = from.back();
    matrix.operand = merged.addOperand(gate.operands[matrix.operand]);
    to.insert(to.end() - 1, matrix);
  };
  moveMatrix(gate.factors, merged.factors);
  moveMatrix(gate.blockScaling.scales, merged.blockScaling.scales);
  moveMatrix(gate.blockScaling.zeros, merged.blockScaling.zeros);
  std::move(merged).replace({first, second}, second->getResults());
}

struct MergeGated : impl::MergeGatedBase<MergeGated> {
  void rewrite(Block &body, const Ranges &) override {
    for (Product second : llvm::to_vector(body.getOps<Product>())) {
      auto isGate = [&](Value input) { return whyNotGated(input.getDefiningOp(), second).empty(); };
      if (auto gate = llvm::find_if(second->getOperands(), isGate); gate != second->operand_end())
        mergeGated((*gate).getDefiningOp<Product>(), second);
    }
  }
};

} // namespace

std::string whyNotGated(Operation *producer, Product second) {
  auto first = dyn_cast_if_present<Product>(producer);
  if (!first || !shareLeftFactor(first, second))
    return "it has a product of its own, and loads this result beside it";
  if (!areQuantizedAlike(first, second))
    return "a gated pair needs right factors that are quantised in the same way";
  if (!areGroupedAlike(first, second))
    return "a gated pair needs right factors that have the same groups";
  if (!fitsTwice(first) || !fitsTwice(second))
    return fmt::format("as a gated pair they would reduce whole rows, and two rows of {} do not "
                       "fit a tile of at most {}",
                       first.getN(), maxColumnsInOneTile);
  if (!isHandedOver(first, second) || tensorOf(second, second.getBs()[0]).getDefiningOp() == first)
    return "as a gated pair they would not store this result, which is needed elsewhere";
  return "";
}

} // namespace warpsmith::graph
