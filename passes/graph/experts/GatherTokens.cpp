// `--graph-gather-tokens`. A rows op that only copies tokens into the order of a product's rows
// becomes a list of those tokens. The list takes no launch, as the op that makes the order fills
// it.

#include "dialects/graph/Constants.h"
#include "passes/graph/Passes.h"
#include "passes/graph/rewrite/Accesses.h"
#include "passes/graph/rewrite/Draft.h"
#include "passes/graph/rewrite/ScalarBuilder.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace warpsmith::graph {

#define GEN_PASS_DEF_GATHERTOKENS
#include "passes/graph/Passes.h.inc"

namespace {

/// Which row of a matrix each row of a copy takes.
struct RowCopy {
  /// Of the matrix's elements.
  LoadOp load;
  Dim offset;
  int64_t pitch = 0;
  /// The vector from which the rows follow, element by element, and the store that fills it.
  OpResult order;
  StoreOp store;
  /// The row is a scalar of the copy's body, which follows from an element of `order`. If that is
  /// null, it is `fixed`, which follows from the element's position.
  Value chosen;
  Dim fixed;
};

/// The load whose values `copy` stores as they are, as the whole left factor of `op`.
LoadOp findCopiedLoad(RowsOp copy, Product op) {
  Dims domain{op.getM(), op.getDepth()};
  MatrixAttr a = op.getA();
  if (!copy || copy.getInPlace() || copy->getNumResults() != 1 ||
      copy.getDomain() != ArrayRef(domain) || a.getOffset() != 0 ||
      a.getRowStride() != op.getDepth() || a.getColumnStride() != 1)
    return {};
  StoreOp store = findOnlyStore(*copy.getBody(), 0);
  LoadOp load = store ? store.getValue().getDefiningOp<LoadOp>() : nullptr;
  if (!load || store.getOffset() != rowMajor(domain) || !load.getAddress().isUnconditional() ||
      elementTypeOf(copy->getOperand(load.getTensor())) != op.getFactorType())
    return {};
  return load;
}

/// Whether the product also reads its left factor in another way. A copy would then have to stay.
bool readsLeftElsewhere(Product op) {
  Value left = tensorOf(op, op.getA());
  return !findLoads(op, left).empty() ||
         llvm::any_of(op.getBs(), [&](MatrixAttr b) { return tensorOf(op, b) == left; });
}

/// The one vector of which the body reads the element of its row, if it needs nothing else.
Value findOrder(RowsOp copy, LoadOp copied) {
  Value order;
  for (Operation &op : *copy.getBody()) {
    if (auto load = dyn_cast<LoadOp>(op); load && load != copied) {
      if (order || !isPlain(load.getAddress()) || load.getOffset() != Dim::coordinate(0))
        return {};
      order = copy->getOperand(load.getTensor());
    } else if (auto index = dyn_cast<IndexOp>(op)) {
      if (asDim(index)->hasCoordinates())
        return {};
    } else if (!isa<LoadOp, StoreOp>(op) && !isa<arith::ArithDialect>(op.getDialect())) {
      return {};
    }
  }
  return order;
}

/// The one store that fills a vector with an i32 for each of `rows`.
StoreOp findFillingStore(Value order, const Dim &rows) {
  auto sorter = order ? order.getDefiningOp<RowsOp>() : nullptr;
  if (!sorter || sorter.getInPlace() || shapeOf(order) != ArrayRef(rows) ||
      !elementTypeOf(order).isSignlessInteger(32))
    return {};
  auto stores = llvm::filter_to_vector(sorter.getBody()->getOps<StoreOp>(), [&](StoreOp store) {
    return store.getTensor() == cast<OpResult>(order).getResultNumber();
  });
  return stores.size() == 1 ? stores.front() : nullptr;
}

std::optional<RowCopy> matchCopy(Product op) {
  auto copy = tensorOf(op, op.getA()).getDefiningOp<RowsOp>();
  RowCopy found{.load = findCopiedLoad(copy, op)};
  if (!found.load || !op.getDepth().isConstant() || op.getDepth() == 0 || readsLeftElsewhere(op))
    return std::nullopt;

  Address address = found.load.getAddress();
  Dim start = address.offset - Dim::coordinate(1);
  Value order;
  if (address.extra) {
    auto times = address.extra.getDefiningOp<arith::MulIOp>();
    APInt pitch;
    if (!times || !matchPattern(times.getRhs(), m_ConstantInt(&pitch)) || start.hasCoordinates())
      return std::nullopt;
    found.offset = start;
    found.pitch = pitch.getSExtValue();
    found.chosen = times.getLhs();
    order = findOrder(copy, found.load);
  } else {
    std::optional<Dim> row = start.divideExactly(op.getDepth());
    if (!row || row->dependsOn(1) || !llvm::hasNItems(*copy.getBody(), 2))
      return std::nullopt;
    found.pitch = op.getDepth().constantTerm();
    found.fixed = *row;
    order = op->getOperand(op.getGroupsAttr().getOperand());
  }

  found.store = findFillingStore(order, op.getM());
  int64_t unit = 8 * lineAlignment / getStorageBits(op.getFactorType());
  if (!found.store || (!found.chosen && found.store.getAddress().extra) || found.pitch < 1 ||
      found.pitch % unit != 0 || found.offset.knownDivisor() % unit != 0)
    return std::nullopt;
  found.order = cast<OpResult>(order);
  return found;
}

/// Computes the row that belongs at the place where `copy.store` writes.
Value computeRow(ScalarBuilder &builder, RowCopy copy) {
  if (!copy.chosen)
    return builder.valueOf(copy.fixed.substituteCoordinates({copy.store.getOffset()}));
  IRMapping mapping;
  for (Operation &op : llvm::make_range(copy.load->getBlock()->begin(), copy.load->getIterator()))
    if (isa<LoadOp>(op))
      mapping.map(op.getResult(0), copy.store.getValue());
    else
      builder.clone(op, mapping);
  return mapping.lookup(copy.chosen);
}

/// Has the op that fills the order list the rows too. The list replaces an order that only the copy
/// needs.
Value listRows(RowCopy copy, const Ranges &symbols) {
  auto sorter = cast<OpKind>(copy.order.getOwner());
  Draft draft(sorter);
  ScalarBuilder builder(sorter.getLoc(), *draft.body, symbols.withDomain(draft.domain));
  Value row = arith::TruncIOp::create(builder, builder.getI32Type(), computeRow(builder, copy));
  Address address = copy.store.getAddress();
  if (copy.chosen && copy.order.hasOneUse() && copy.load->getParentOp()->hasOneUse()) {
    copy.store.erase();
  } else {
    address.tensor = draft.resultTypes.size();
    draft.resultTypes.push_back(copy.order.getType());
  }
  StoreOp::create(builder, row, address);

  OpBuilder outer(sorter);
  OpKind listing = std::move(draft).create(outer);
  sorter->replaceAllUsesWith(listing->getResults().take_front(sorter->getNumResults()));
  sorter->erase();
  return listing->getResult(address.tensor);
}

struct GatherTokens : impl::GatherTokensBase<GatherTokens> {
  void rewrite(Block &body, const Ranges &symbols) override {
    for (Product op : llvm::to_vector(body.getOps<Product>())) {
      if (!op.getGroupsAttr() || op.getSources() ||
          !isa<Float16Type, BFloat16Type, Float32Type>(op.getFactorType()))
        continue;
      std::optional<RowCopy> copy = matchCopy(op);
      if (!copy)
        continue;
      Value list = listRows(*copy, symbols);
      Operation *copier = copy->load->getParentOp();
      Draft draft(op);
      draft.factors.front() = {{copy->offset, copy->pitch, 1},
                               draft.addOperand(copier->getOperand(copy->load.getTensor()))};
      draft.groups->sources = draft.addOperand(list);
      std::move(draft).replace(op);
      if (copier->use_empty())
        copier->erase();
    }
  }
};

} // namespace
} // namespace warpsmith::graph
