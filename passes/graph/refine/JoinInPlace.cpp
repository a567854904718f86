// `--graph-join-in-place`. A rows op that joins tensors along their last axis only copies them. The
// kernels that make the parts can store them with the wider pitch instead, one after another.

#include "passes/graph/Passes.h"
#include "passes/graph/rewrite/Accesses.h"
#include "passes/graph/rewrite/Draft.h"

#include "dialects/graph/Caches.h"
#include "dialects/graph/Constants.h"
#include "dialects/graph/Control.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace warpsmith::graph {

#define GEN_PASS_DEF_JOININPLACE
#include "passes/graph/Passes.h.inc"

namespace {

/// The columns `[start, start + width)` of a concat.
struct Part {
  Value scalar;
  int64_t start, width;
  /// The load of a tensor that its own kernel can store here, or null.
  LoadOp load;

  Value tensor() { return load->getParentOp()->getOperand(load.getTensor()); }
};

/// The first column in which a select takes its first value, if that is all that it asks.
std::optional<int64_t> findStart(arith::SelectOp select, const Dim &column) {
  auto compare = select ? select.getCondition().getDefiningOp<arith::CmpIOp>() : nullptr;
  auto index = compare ? compare.getLhs().getDefiningOp<IndexOp>() : nullptr;
  if (!index || compare.getPredicate() != arith::CmpIPredicate::sge ||
      !matchPattern(compare.getRhs(), m_Zero()))
    return std::nullopt;
  return (column - index.getValue()).getConstant();
}

/// Whether the part is a whole tensor, whose kernel can store aligned rows of it elsewhere.
bool canMove(RowsOp op, Part part, LoadOp load) {
  Value tensor = op.getOperand(load.getTensor());
  auto producer = tensor.getDefiningOp<OpKind>();
  Dims shape(op.getDomain());
  shape.back() = part.width;
  Dim column = Dim::coordinate(shape.size() - 1);
  auto isOwnEdge = [&](const Dim &guard) {
    return guard == column - part.start || guard == part.start + part.width - 1 - column;
  };
  int64_t unit = 8 * lineAlignment / getStorageBits(elementTypeOf(tensor));
  return producer && Draft::canHold(producer) && areInOneStage(producer, op) &&
         !producer.getTiedOperand(0) && !getAppendedTo(cast<OpResult>(tensor)) &&
         findOnlyStore(*producer.getBody(), cast<OpResult>(tensor).getResultNumber()) &&
         load->getNumOperands() == 0 && llvm::all_of(load.getGuards(), isOwnEdge) &&
         load.getOffset() == rowMajor(shape) - part.start &&
         product(shapeOf(tensor)) == product(shape) &&
         elementTypeOf(tensor) == elementTypeOf(op.getResult(0)) && part.start % unit == 0 &&
         part.width % unit == 0 && op.getDomain().back().constantTerm() % unit == 0;
}

/// None unless the op is a concat. Of the parts that one kernel makes, only one can move.
SmallVector<Part> findParts(RowsOp op) {
  StoreOp store = op.getNumResults() == 1 ? findOnlyStore(*op.getBody(), 0) : nullptr;
  if (!store || !isPointwise(op) || store.getOffset() != rowMajor(op.getDomain()) ||
      !op.getDomain().back().isConstant() || getAppendedTo(op->getResult(0)) ||
      findAppender(op.getResult(0)))
    return {};
  SmallVector<Part> parts;
  DenseSet<Operation *> producers;
  Value rest = store.getValue();
  for (int64_t end = op.getDomain().back().constantTerm(); end > 0; end = parts.back().start) {
    auto select = rest.getDefiningOp<arith::SelectOp>();
    int64_t start = findStart(select, Dim::coordinate(op.getDomain().size() - 1)).value_or(0);
    if (start < 0 || start >= end)
      return {};
    Part &part = parts.emplace_back(Part{start ? select.getTrueValue() : rest, start, end - start});
    rest = start ? select.getFalseValue() : Value();
    if (auto load = part.scalar.getDefiningOp<LoadOp>();
        load && canMove(op, part, load) &&
        producers.insert(op.getOperand(load.getTensor()).getDefiningOp()).second)
      part.load = load;
  }
  return parts;
}

/// Makes the part's kernel store it in the joined tensor, after `earlier` parts if there are any.
Value storeInPlace(RowsOp concat, Part part, Value earlier, const Ranges &symbols) {
  auto tensor = cast<OpResult>(part.tensor());
  auto producer = cast<OpKind>(tensor.getOwner());
  unsigned number = tensor.getResultNumber();
  StoreOp store = findOnlyStore(*producer.getBody(), number);
  Draft draft(producer);
  if (!tensor.hasOneUse() || findLoads(concat, tensor).size() > 1) {
    number = draft.resultTypes.size();
    draft.resultTypes.emplace_back();
    draft.appendedTo.emplace_back();
    store = cast<StoreOp>(OpBuilder(store).clone(*store));
    store.setTensor(number);
  }
  Ranges ranges = symbols.withDomain(draft.domain);
  Dim row = ranges.simplify(floorDiv(store.getOffset(), part.width));
  store.setOffset(store.getOffset() + row * (concat.getDomain().back() - part.width) + part.start);
  draft.resultTypes[number] = concat.getType(0);
  draft.appendedTo[number] = earlier;

  OpBuilder builder(producer);
  OpKind created = std::move(draft).create(builder);
  producer->replaceAllUsesWith(created->getResults().take_front(producer->getNumResults()));
  producer->erase();
  return created->getResult(number);
}

void joinInPlace(RowsOp op, MutableArrayRef<Part> parts, const Ranges &ranges) {
  auto moved = llvm::filter_to_vector(parts, [](const Part &part) { return part.load; });
  llvm::sort(moved, [](Part a, Part b) {
    return a.tensor().getDefiningOp()->isBeforeInBlock(b.tensor().getDefiningOp());
  });
  Value joined;
  for (const Part &part : moved)
    joined = storeInPlace(op, part, joined, ranges);
  if (moved.size() == parts.size()) {
    op.getResult(0).replaceAllUsesWith(joined);
    return op.erase();
  }

  // The op stays, to store the other parts.
  StoreOp whole = findOnlyStore(*op.getBody(), 0);
  OpBuilder builder(whole);
  Dim column = Dim::coordinate(op.getDomain().size() - 1);
  for (const Part &part : parts)
    if (!part.load)
      StoreOp::create(
          builder, whole.getLoc(), part.scalar,
          Address{.offset = whole.getOffset(),
                  .guards = {column - part.start, part.start + part.width - 1 - column}});
  whole.erase();
  Draft rest(op);
  rest.appendedTo = {joined};
  std::move(rest).replace(op);
}

struct JoinInPlace : impl::JoinInPlaceBase<JoinInPlace> {
  void rewrite(Block &body, const Ranges &ranges) override {
    // A join replaces only earlier ops, and itself.
    for (RowsOp op : llvm::make_early_inc_range(body.getOps<RowsOp>())) {
      SmallVector<Part> parts = findParts(op);
      auto comesFromProduct = [](Part part) {
        return part.load && part.tensor().getDefiningOp<Product>();
      };
      if (parts.size() > 1 && llvm::any_of(parts, comesFromProduct))
        joinInPlace(op, parts, ranges);
    }
  }
};

} // namespace
} // namespace warpsmith::graph
