// These read the rules of docs/fusion.md back off the kernels that they produced.

#include "passes/graph/fusion/Boundaries.h"

#include "dialects/graph/Caches.h"
#include "dialects/graph/Model.h"
#include "passes/graph/fusion/RowEpilogues.h"
#include "support/TextTable.h"

using namespace mlir;

namespace warpsmith::graph {

static std::string describeWork(Block &block) {
  SetVector<std::string, SmallVector<std::string>, std::set<std::string>> work;
  if (size_t loads = llvm::range_size(block.getOps<LoadOp>()))
    work.insert(counted(loads, "load"));
  for (Operation &op : block) {
    if (auto reduce = dyn_cast<RowReduceOp>(op))
      work.insert("row " + stringifyEnum(reduce.getKind()).str());
    else if (!isa<LoadOp, StoreOp, YieldOp, IndexOp, arith::ConstantOp>(op))
      work.insert(op.getName().stripDialect().str());
  }
  return llvm::join(work, ", ");
}

std::string describeFusion(OpKind op) {
  std::string domain = toString(op.getDomain()), text;
  auto add = [&](StringRef role, Block *block) {
    if (std::string work = block ? describeWork(*block) : ""; !work.empty())
      text += role.str() + work;
  };
  if (auto product = dyn_cast<Product>(*op)) {
    text = fmt::format("{} over {} of depth {}",
                       product.getBs().size() > 1 ? "two products" : "a product", domain,
                       product.getDepth());
    add("; prologue: ", product.getPrologue());
  } else if (auto attention = dyn_cast<AttentionOp>(*op)) {
    text = fmt::format("attention over {} with {} keys{}{}{}", domain, attention.getKeys(),
                       attention.getWhere() ? ", a band mask" : "",
                       attention.getValid() ? ", valid lengths" : "",
                       attention.getSpans() ? ", mask spans" : "");
    add("; scores: ", attention.getScore());
  } else {
    text = "rows over " + domain;
  }
  add(isa<RowsOp>(*op) ? ": " : "; epilogue: ", op.getBody());
  return text;
}

template <typename... Ops>
static bool holds(OpKind op) {
  return llvm::any_of(*op.getBody(), llvm::IsaPred<Ops...>);
}

static bool readsFrom(OpKind consumer, MatrixAttr matrix, OpKind producer) {
  return consumer->getOperand(matrix.getOperand()).getDefiningOp() == producer;
}

static std::string whyNotPrologue(OpKind producer, Product consumer) {
  if (!isa<RowsOp>(*producer))
    return "it multiplies whole rows of this result, and a kernel has one main loop";
  if (holds<RowReduceOp, RowScanOp>(producer))
    return "it multiplies this result, and a prologue cannot reduce along a row";
  if (!fitsOneTile(consumer.getN()))
    return fmt::format("its N is {}, and beyond {} each tile would repeat this as a prologue",
                       consumer.getN(), maxColumnsInOneTile);
  if (!producer->hasOneUse())
    return "this kernel's results have other uses, so they are stored anyway";
  return "its left factor must be a strided, aligned matrix in memory, which this kernel makes";
}

static std::string whyNotEpilogue(OpKind producer, OpKind consumer) {
  if (consumer.getTiedOperand(0))
    return "it scatters, to places that this kernel's tiles do not own";
  if (holds<RowScanOp>(consumer))
    return "it scans along rows, which takes a kernel of its own";
  if (holds<RowReduceOp>(consumer)) {
    if (isa<AttentionOp>(*producer))
      return "it reduces along rows, which an attention's epilogue cannot";
    auto product = dyn_cast<Product>(*producer);
    if (product && !fitsOneTile(product.getN()))
      return fmt::format("it reduces whole rows, and a row of {} does not fit a tile of at most {}",
                         product.getN(), maxColumnsInOneTile);
    if (product && needsItsColumnsSpread(product.getDomain(), product.getDepth(),
                                         getRanges(product->getParentOfType<func::FuncOp>())))
      return "it reduces whole rows, and so few rows in tiles that span N would leave this large "
             "right factor to a few SMs";
  }
  auto isLater = [&](Value operand) {
    auto other = operand.getDefiningOp<OpKind>();
    return other && producer->isBeforeInBlock(other);
  };
  if (llvm::any_of(consumer->getOperands(), isLater))
    return "it also needs the result of a later kernel";
  return holds<RowReduceOp>(consumer)
             ? "it reduces along other rows than this kernel's"
             : "it reads elements at other points than where this kernel computes them";
}

static std::string whyNotGated(OpKind producer, Product consumer) {
  auto leftOf = [](Product op) { return op->getOperand(op.getA().getOperand()); };
  if (auto gate = dyn_cast<Product>(*producer); gate && leftOf(gate) == leftOf(consumer) &&
                                                gate.getDomain() == consumer.getDomain() &&
                                                !(fitsTwice(gate) && fitsTwice(consumer)))
    return fmt::format("as a gated pair they would reduce whole rows, and two rows of {} do not "
                       "fit a tile of at most {}",
                       gate.getN(), maxColumnsInOneTile);
  return "it has a product of its own, and loads this result beside it";
}

std::string whyNotFused(OpKind producer, OpKind consumer) {
  if (llvm::any_of(producer->getResults(), findAppender))
    return "it appends to this copy of the caches, which is skipped when they grow in place";
  auto isFactor = [&](MatrixAttr matrix) { return readsFrom(consumer, matrix, producer); };
  if (auto product = dyn_cast<Product>(*consumer)) {
    if (llvm::any_of(product.getBs(), isFactor))
      return "it takes this result as its right factor, which every tile of rows reads again";
    return isFactor(product.getA()) ? whyNotPrologue(producer, product)
                                    : whyNotGated(producer, product);
  }
  if (auto attention = dyn_cast<AttentionOp>(*consumer))
    return isFactor(attention.getQ()) || isFactor(attention.getK()) || isFactor(attention.getV())
               ? "an attention streams its Q, K and V from memory"
               : "it has an attention of its own, and loads this result beside it";
  return whyNotEpilogue(producer, consumer);
}

} // namespace warpsmith::graph
