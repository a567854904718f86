#include "compiler/import/Operators.h"

#include "compiler/import/Standard.h"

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
    {"Sorting", getSortingOperators},
    {"Matrix products", getProductOperators},
    {"Quantisation", getQuantizationOperators},
    {"Operators on 8-bit codes", getInt8Operators},
    {"Packed codes", getPackingOperators},
    {"Softmax and norms", getNormalizationOperators},
    {"Losses", getLossOperators},
    {"Attention", getAttentionOperators},
    {"onnxruntime's attention", getFusedAttentionOperators},
    {"Fused layers", getFusedLayerOperators},
    {"Mixtures of experts", getExpertOperators},
    {"Convolution", getConvolutionOperators},
    {"Pooling", getWindowOperators},
    {"Resizing", getResizeOperators},
    {"Sampling and folding", getSamplingOperators},
    {"Signals", getSignalOperators},
    {"Splits, sequences and optionals", getSequenceOperators},
    {"Selecting elements", getSelectionOperators},
    {"Control flow", getControlFlowOperators},
    {"Recurrent layers", getRecurrentOperators},
    {"Random numbers", getRandomOperators},
    {"Earlier forms", getEarlierForms},
};

/// Something that the compiler lacks, and the operators that are refused for it. A name that ends
/// in a dot stands for a whole domain.
struct Gap {
  llvm::StringRef feature, operators;
};

constexpr Gap gaps[] = {
    {"strings", "RegexFullMatch StringConcat StringNormalizer StringSplit TfIdfVectorizer"},
    {"training", "ai.onnx.preview.training. ai.onnx.training."},
    {"classical machine learning", "ai.onnx.ml."},
};

std::string withCommas(llvm::StringRef words) { return llvm::join(llvm::split(words, ' '), ", "); }

/// The sections on the standard's operators that no family has.
std::string describeOthers() {
  std::vector<llvm::StringRef> expanded, unwritten;
  for (const onnx::Definition &version : onnx::getDefinitions())
    if (&version == onnx::findDefinition(version.name, newestOpset) &&
        !findOperator(version.name) && getMissingFeature(version.name).empty())
      (version.function.empty() ? unwritten : expanded).emplace_back(version.name);
  std::string text = fmt::format("\n### Expanded from the standard's definitions\n\n{}\n",
                                 llvm::join(expanded, ", "));
  text += "\n### Refused\n\n| They need | Operators and domains |\n|---|---|\n";
  for (const Gap &gap : gaps) {
    auto names = llvm::map_range(llvm::split(gap.operators, ' '),
                                 [](llvm::StringRef name) { return name.rtrim('.'); });
    text += fmt::format("| {} | {} |\n", gap.feature.str(), llvm::join(names, ", "));
  }
  return text + fmt::format("| an importer | {} |\n", llvm::join(unwritten, ", "));
}

} // namespace

const Operator *findOperator(llvm::StringRef name, int64_t opset) {
  using Forms = llvm::SmallVector<const Operator *, 2>;
  static const llvm::StringMap<Forms> byName = [] {
    llvm::StringMap<Forms> map;
    for (const Family &family : families)
      for (const Operator &op : family.getOperators())
        map[op.name].push_back(&op);
    return map;
  }();
  const Operator *found = nullptr;
  for (const Operator *form : byName.lookup(name))
    if (std::min(opset, newestOpset) < form->until && (!found || form->until < found->until))
      found = form;
  return found;
}

llvm::StringRef getMissingFeature(llvm::StringRef name) {
  for (const Gap &gap : gaps)
    for (llvm::StringRef listed : llvm::split(gap.operators, ' '))
      if (listed.ends_with(".") ? name.starts_with(listed) : name == listed)
        return gap.feature;
  return "";
}

std::string describeOperators() {
  std::string text;
  for (const Family &family : families) {
    text += fmt::format("\n### {}\n\n", family.title);
    std::vector<std::string> plain;
    std::string rows;
    for (const Operator &op : family.getOperators()) {
      std::string name = op.name.str();
      if (op.until <= newestOpset)
        name += fmt::format(" before opset {}", op.until);
      if (op.attributes.empty() && op.note.empty())
        plain.push_back(name);
      else
        rows += fmt::format("| {} | {} | {} |\n", name, withCommas(op.attributes), op.note.str());
    }
    text += "| Operator | Attributes | Notes |\n|---|---|---|\n";
    if (!plain.empty())
      text += fmt::format("| {} |  |  |\n", llvm::join(plain, ", "));
    text += rows;
  }
  return text + describeOthers();
}

} // namespace warpsmith::import
