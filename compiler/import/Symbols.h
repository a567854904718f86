// What the importer learns about a model's dynamic dimensions.
//
// A graph is imported in passes. When a node needs `total == past + seq`, `total` is replaced by
// that sum from then on; when it needs `seq <= 512`, the range of `seq` narrows. A pass that learns
// anything is thrown away, so in the last one every op is built knowing everything. What cannot be
// expressed by a substitution or a range stays as a requirement to be checked at launch.

#pragma once

#include "compiler/import/DimSetting.h"
#include "dialects/graph/Model.h"

namespace warpsmith::import {

class Symbols {
public:
  /// Introduces a dimension of an input. `endsMask` says that it is the last axis of an integer or
  /// boolean input.
  void declare(llvm::StringRef name, Interval range, bool endsMask = false);
  /// Says that the file states this name for an extent of an output.
  void noteOutputExtent(llvm::StringRef name);
  /// Refuses a name that was not declared.
  void apply(llvm::ArrayRef<DimSetting> settings);

  const Ranges &getRanges() const { return ranges; }
  Dim simplify(const Dim &dim) const;
  bool provablyAtMost(const Dim &a, const Dim &b) const;

  /// These refuse what can never hold. `why` reads like "Add_3: the shapes must agree".
  void requireEqual(const Dim &a, const Dim &b, const std::string &why);
  void requireAtMost(const Dim &a, const Dim &b, const std::string &why);
  /// Only checks at launch. No range is narrowed, so a rare condition changes no kernel.
  void checkAtLaunch(const Dim &a, const Dim &b, const std::string &why);

  /// Whether `a <= b` may be relied on: it is proved, or it fails only for an empty input, in
  /// which case it is now required.
  bool assumeAtMost(const Dim &a, const Dim &b, const std::string &why);

  /// Whether `extent`, which is broadcast against `other`, stays free to be either that or 1. That
  /// is for one of two plain symbols, and lasts only if the graph neither reads it nor needs
  /// anything else of it. Otherwise the two become one, which keeps the shapes of a large model
  /// simple.
  bool allowRepeat(const Dim &extent, const Dim &other, const std::string &why);
  /// Says that the graph computes with the value of `dim`.
  void noteRead(const Dim &dim);

  /// Ends a pass, and tells whether another is needed.
  bool finishPass();

  /// Writes the ranges and requirements on the model, with a warning for each setting cut short.
  void attachTo(mlir::func::FuncOp model) const;

private:
  struct Declared {
    std::string name;
    bool endsMask;
    std::optional<Interval> setting;
    /// Why the upper end is lower than it was at first.
    std::string limitedBy;
    bool isOutputExtent = false, isRead = false;
  };
  struct Requirement {
    Dim lhs, rhs;
    std::string why;
  };

  std::optional<Requirement> getOpenRequirement(const Dim &a, const Dim &b,
                                                const std::string &why) const;
  void narrow(const Dim &nonNegative, const std::string &why);
  bool chooseExtrema(const Dim &zero, const std::string &why);
  bool solve(const Dim &zero, const std::string &why);
  void substitute(const Declared &symbol, const Dim &value, const std::string &why);
  bool isFree(const Declared &symbol) const;
  Declared *find(llvm::StringRef name);
  bool isConstrained(const Declared &symbol) const;
  void equateRepeats();
  void equateMaskLength();
  void adoptDeclaredExpression();

  std::vector<Declared> declared;
  Ranges ranges;
  std::map<std::string, Dim, std::less<>> substitutions;
  std::vector<Requirement> inequalities, equalities, checks;
  /// In each, the left side is a symbol that must be 1 or the right side.
  std::vector<Requirement> repeats;
  bool learned = false;
};

} // namespace warpsmith::import
