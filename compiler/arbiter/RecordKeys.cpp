#include "compiler/arbiter/RecordKeys.h"

#include "compiler/arbiter/CustomKernel.h"
#include "dialects/graph/Checks.h"
#include "dialects/graph/ElementTypes.h"
#include "passes/schedules/DependentLaunch.h"
#include "support/Sha256.h"

#include "mlir/IR/AsmState.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace warpsmith::schedules;

namespace warpsmith::arbiter {

/// Copies the op without its discardable attributes and fault messages, which no kernel depends on.
/// Its operands are `standIns`, because other threads may read the real operands' uses.
static OwningOpRef<Operation *> anonymize(graph::OpKind op, Block &standIns) {
  IRMapping own;
  for (Value operand : op->getOperands())
    own.map(operand, standIns.addArgument(operand.getType(), operand.getLoc()));
  OwningOpRef<Operation *> copy = op->clone(own);
  copy->setDiscardableAttrs(ArrayRef<NamedAttribute>());
  for (graph::CheckOp check : graph::getChecks(*copy)) {
    check.setBefore("");
    check.setAfter("");
  }
  return copy;
}

std::string canonicalText(graph::OpKind op) {
  Block standIns;
  OwningOpRef<Operation *> copy = anonymize(op, standIns);
  std::string text;
  llvm::raw_string_ostream stream(text);
  copy->print(stream, OpPrintingFlags().assumeVerified());
  return text;
}

static std::string listTypes(ValueRange tensors) {
  auto typeName = [](Value tensor) -> StringRef {
    auto type = toElementType(graph::elementTypeOf(tensor));
    return type ? warpsmith::nameOf(*type) : "?";
  };
  return llvm::join(llvm::map_range(tensors, typeName), ",");
}

static std::string digestOf(const std::string &text) {
  constexpr size_t digits = 32;
  return sha256(text).substr(0, digits);
}

/// A product's digest without M or its tensors' shapes, so that other models can use its records.
/// It includes the overlap with the previous kernel, which does affect the choice.
static std::string digestForAnyM(const Problem &problem) {
  auto op = dyn_cast<graph::Product>(problem.op.getOperation());
  if (!op || !(product(op.getBatch()) * op.getN() * op.getDepth()).isConstant())
    return "";
  std::string text = describeOverlap(problem.op, problem.target);
  llvm::raw_string_ostream stream(text);
  stream << graph::toString(op.getBatch()) << op.getN().str();
  for (NamedAttribute property : cast<DictionaryAttr>(op->getPropertiesAsAttribute()))
    if (property.getName() != "domain")
      stream << property.getName() << property.getValue();
  Block standIns;
  OwningOpRef<Operation *> copy = anonymize(problem.op, standIns);
  AsmState names(*copy, OpPrintingFlags().assumeVerified().useLocalScope());
  for (Region &region : copy->getRegions()) {
    stream << "{";
    for (Operation &inner : region.getOps())
      inner.print(stream, names);
  }
  return digestOf(text);
}

Key keyOf(const Problem &problem) {
  return {.card = problem.card.name,
          .target = problem.target.name,
          .opKind = problem.op.getKindName().str(),
          .types =
              fmt::format("{}->{}{}", listTypes(problem.op->getOperands()),
                          listTypes(problem.op->getResults()), problem.allowsTf32 ? " tf32" : ""),
          .op = digestOf(canonicalText(problem.op)),
          .anyM = digestForAnyM(problem)};
}

std::string versionOf(const Contender &contender) {
  return contender.custom ? contender.custom->digest : std::to_string(contender.schedule->version);
}

SmallVector<const Record *> findRecords(ArrayRef<Record> records, const Problem &problem) {
  Key key = keyOf(problem);
  Interval range = problem.ranges.bounds(problem.bucketExtent());
  std::vector<std::string> inBucket = problem.bucketExtent().symbols();
  auto isAllowed = [&](const auto &dim) {
    Interval allowed = problem.ranges.getSymbol(dim.first);
    return llvm::is_contained(inBucket, dim.first) ||
           (allowed.lo <= dim.second && dim.second <= allowed.hi);
  };
  SmallVector<const Record *> own, borrowed;
  for (const Record &record : records) {
    if (record.first > range.hi || range.lo > record.last)
      continue;
    if (record.key.isForSameOp(key)) {
      if (llvm::all_of(record.dims, isAllowed))
        own.push_back(&record);
    } else if (record.key.isForSameProduct(key)) {
      borrowed.push_back(&record);
    }
  }
  return own.empty() ? borrowed : own;
}

} // namespace warpsmith::arbiter
