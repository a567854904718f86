// The rules of `--keep`, which exempt named products from `--quantize` and `--precision`.

#pragma once

#include "dialects/graph/GraphOps.h"

namespace warpsmith::graph {

struct KeepRule {
  /// Parses `PATTERN[=FORMAT]`.
  explicit KeepRule(llvm::StringRef text);

  /// Whether the pattern matches the whole name of one of the product's nodes or weights.
  bool matches(DotOp dot) const;

  std::string pattern;
  /// Nothing if the product stays as the model has it.
  std::optional<std::string> format;
};

/// The last of the rules that matches, if any does.
std::optional<KeepRule> findKeepRule(llvm::ArrayRef<std::string> rules, DotOp dot);

/// Refuses a rule that matches no product, and names some that it could.
void checkKeepRules(llvm::ArrayRef<std::string> rules, mlir::ModuleOp module);

} // namespace warpsmith::graph
