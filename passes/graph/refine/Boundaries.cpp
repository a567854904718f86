#include "passes/graph/refine/Boundaries.h"

#include "dialects/graph/Caches.h"
#include "passes/graph/rewrite/Accesses.h"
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
    else if (auto store = dyn_cast<StoreOp>(op); store && store.getMoment())
      work.insert("moments of its columns");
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
    if (product.getChainAttr())
      text += fmt::format(", chained to one of depth {}", product.getColumnsOfA());
    if (WindowAttr window = product.getA().getWindow())
      text += ", on windows of " + counted(window.countTaps(), "tap");
    add("; prologue: ", product.getPrologue());
  } else if (auto attention = dyn_cast<AttentionOp>(*op)) {
    text = fmt::format("attention over {} with {} keys{}{}{}", domain, attention.getKeys(),
                       attention.getWhere() ? ", a band mask" : "",
                       attention.getValid() ? ", valid lengths" : "",
                       attention.getSpans() ? ", mask spans" : "");
    add("; scores: ", attention.getScore());
  } else {
    text = fmt::format("{} over {}", op.getKindName().str(), domain);
  }
  add(isa<RowsOp, RecurrenceOp>(*op) ? ": " : "; epilogue: ", op.getBody());
  return text;
}

static constexpr const char *laterStep = "a later step of fusion made or reshaped one of the two";

/// The planner leaves its reason in the location of each load.
static std::string whyLoaded(OpKind producer, OpKind consumer) {
  for (Value result : producer->getResults())
    for (LoadOp load : findLoads(consumer, result))
      if (auto loc = dyn_cast<FusedLocWith<StringAttr>>(load.getLoc());
          loc && !loc.getMetadata().empty())
        return loc.getMetadata().str();
  return laterStep;
}

std::string whyNotFused(OpKind producer, OpKind consumer, const Ranges &ranges) {
  auto extends = [&](OpResult result) {
    return llvm::is_contained(producer->getResults(), getAppendedTo(result));
  };
  if (llvm::any_of(consumer->getResults(), extends))
    return hasCaches(producer->getParentOfType<func::FuncOp>())
               ? "it appends to this copy of the caches, which is skipped when they grow in place"
               : "it stores another part of the same concat";
  for (OpKind op : {producer, consumer})
    if (isa<RecurrenceOp, FourierOp>(*op))
      return fmt::format("nothing joins a {} kernel", op.getKindName().str());
  auto isFactor = [&](MatrixAttr matrix) {
    return tensorOf(consumer, matrix).getDefiningOp() == producer;
  };
  if (auto product = dyn_cast<Product>(*consumer)) {
    if (llvm::any_of(product.getBs(), isFactor))
      return "it takes this result as its right factor, which every tile of rows reads again";
    std::string why =
        isFactor(product.getA()) ? whyNotPrologue(product, ranges) : whyNotGated(producer, product);
    return why.empty() ? laterStep : why;
  }
  if (auto attention = dyn_cast<AttentionOp>(*consumer))
    return isFactor(attention.getQ()) || isFactor(attention.getK()) || isFactor(attention.getV())
               ? "an attention streams its Q, K and V from memory"
               : "it has an attention of its own, and loads this result beside it";
  return consumer.getTiedOperand(0) ? "it scatters, to places that this kernel's tiles do not own"
                                    : whyLoaded(producer, consumer);
}

} // namespace warpsmith::graph
