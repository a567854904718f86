#include "compiler/import/Operators.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

#include <fmt/format.h>

namespace warpsmith::import {
namespace {

struct Family {
  const char *title;
  OperatorTable (*getOperators)();
};

constexpr Family families[] = {
    {"Arithmetic", getArithmeticOperators},
    {"Activations", getActivationOperators},
    {"Comparison, logic and casts", getLogicOperators},
    {"Constants and shapes", getSourceOperators},
    {"Views, joins and padding", getViewOperators},
    {"Gathers and scatters", getIndexingOperators},
    {"Reductions", getReductionOperators},
    {"Matrix products", getProductOperators},
    {"Quantisation", getQuantizationOperators},
    {"Softmax and norms", getNormalizationOperators},
    {"Attention", getAttentionOperators},
    {"Convolution and pooling", getWindowOperators},
    {"Resizing", getResizeOperators},
    {"Splits and sequences", getSequenceOperators},
};

} // namespace

const Operator *findOperator(llvm::StringRef name) {
  static const llvm::StringMap<const Operator *> byName = [] {
    llvm::StringMap<const Operator *> map;
    for (const Family &family : families)
      for (const Operator &op : family.getOperators())
        map[op.name] = &op;
    return map;
  }();
  return byName.lookup(name);
}

std::string describeOperators() {
  std::string text;
  for (const Family &family : families) {
    text += fmt::format("\n### {}\n\n", family.title);
    std::vector<llvm::StringRef> plain;
    std::string rows;
    for (const Operator &op : family.getOperators()) {
      if (op.attributes.empty() && op.note.empty())
        plain.push_back(op.name);
      else
        rows += fmt::format("| {} | {} | {} |\n", op.name.str(),
                            llvm::join(llvm::split(op.attributes, ' '), ", "), op.note.str());
    }
    text += "| Operator | Attributes | Notes |\n|---|---|---|\n";
    if (!plain.empty())
      text += fmt::format("| {} |  |  |\n", llvm::join(plain, ", "));
    text += rows;
  }
  return text;
}

} // namespace warpsmith::import
