#include "passes/graph/numerics/KeepRules.h"

#include "dialects/graph/SourceNodes.h"
#include "passes/graph/rewrite/IndexMaps.h"
#include "support/Error.h"

#include <fnmatch.h>

using namespace mlir;

namespace warpsmith::graph {

static SmallVector<StringRef> namesOf(DotOp dot) {
  SmallVector<StringRef> names = getSourceNodes(dot.getLoc());
  // Merged projections have their weights' names, joined by plus signs.
  for (Value factor : dot.getOperands())
    if (auto weights = skipViews(factor).getDefiningOp<ConstantOp>(); weights && weights.getName())
      weights.getName()->split(names, '+');
  return names;
}

KeepRule::KeepRule(StringRef text) : pattern(text.rsplit('=').first) {
  if (text.contains('='))
    format = text.rsplit('=').second;
}

bool KeepRule::matches(DotOp dot) const {
  return llvm::any_of(namesOf(dot), [&](StringRef name) {
    return name == pattern || fnmatch(pattern.c_str(), name.str().c_str(), 0) == 0;
  });
}

std::optional<KeepRule> findKeepRule(ArrayRef<std::string> rules, DotOp dot) {
  for (StringRef text : llvm::reverse(rules))
    if (KeepRule rule(text); rule.matches(dot))
      return rule;
  return std::nullopt;
}

void checkKeepRules(ArrayRef<std::string> rules, ModuleOp module) {
  SmallVector<DotOp> products;
  module.walk([&](DotOp dot) { products.push_back(dot); });
  for (StringRef text : rules) {
    KeepRule rule(text);
    if (llvm::any_of(products, [&](DotOp dot) { return rule.matches(dot); }))
      continue;
    std::string example = products.empty() ? "" : llvm::join(namesOf(products.back()), ", ");
    refuse("--keep {}: no product has a node or weights of that name{}", rule.pattern,
           example.empty() ? "" : "; the last product has " + example);
  }
}

} // namespace warpsmith::graph
