// What the importer learns about a model's dynamic dimensions.
//
// A graph is imported in passes. When a node needs `total == past + seq`, `total` is replaced by
// that sum from then on; when it needs `seq <= 512`, the range of `seq` narrows. A pass that learns
// anything is thrown away, so in the last one every op is built knowing everything. What cannot be
// expressed by a substitution or a range stays as a requirement to be checked at launch.
//
// An *inner* symbol gets its value during the run, and what is learned about it is checked then.
// The body of a loop may never run, so it is imported with a copy, and what that learns is checked
// as the body begins.

#pragma once

#include "compiler/import/DimSetting.h"
#include "dialects/graph/Model.h"

#include <set>

namespace warpsmith::import {

class Symbols {
public:
  /// Introduces a dimension of an input. `endsMask` says that it is the last axis of an integer or
  /// boolean input.
  void declare(llvm::StringRef name, Interval range, bool endsMask = false);
  /// Says that the file states this name for an extent of an output.
  void noteOutputExtent(llvm::StringRef name);
  /// A setting whose name is not declared waits for an inner symbol.
  void apply(llvm::ArrayRef<DimSetting> settings);
  /// Refuses a setting that is still waiting.
  void checkSettings() const;

  /// A name for an inner symbol that no other has, and that is the same in each pass.
  std::string takeName(const std::string &wanted);
  /// `subject` says in messages what needs it.
  void declareInner(llvm::StringRef name, int64_t most, const std::string &subject);
  /// Whether the symbol has a value at the point that the pass has reached.
  bool isKnown(llvm::StringRef name) const;

  /// Becomes the symbols of a loop's body, in which `index` is below `count`.
  void enterBody(llvm::StringRef index, const Dim &count, const std::string &subject);
  /// Takes over the names, settings and draws that a body has used.
  void continueFrom(const Symbols &body) { used = body.used; }
  /// The indices of the loops around this point.
  llvm::ArrayRef<Dim> getRounds() const { return rounds; }
  /// The same for the loops that are being unrolled, whose importer keeps the list.
  Dims &getUnrolledRounds() { return unrolledRounds; }
  /// Counts from 1 in each pass.
  int64_t countDraw() { return ++used.draws; }

  const Ranges &getRanges() const { return ranges; }
  Dim simplify(const Dim &dim) const;
  bool provablyAtMost(const Dim &a, const Dim &b) const;

  /// These refuse what can never hold. `why` reads like "Add_3: the shapes must agree".
  void requireEqual(const Dim &a, const Dim &b, const std::string &why);
  void requireAtMost(const Dim &a, const Dim &b, const std::string &why);
  /// Only checks at launch. No range is narrowed, so a rare condition changes no kernel.
  void checkAtLaunch(const Dim &a, const Dim &b, const std::string &why);

  /// Whether `a <= b` may be relied on: it is proved, or it fails only for an empty input, in
  /// which case it is now required. For an inner symbol, 0 is as usual as any other value.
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
    /// Why each end of the range has moved inwards, and why the symbol was substituted.
    std::string limitedBy, raisedBy, replacedBy;
    bool isOutputExtent = false, isRead = false, isInner = false;
    /// Of an inner symbol: its place among those of this pass, or 0 until the pass declares it.
    size_t time = 0;
    /// The range that needs no check in the function that is being built.
    Interval checked{0, INT64_MAX};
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
  void keepDeclaredRanges();
  void forgetUnusedSymbols();
  llvm::SmallVector<graph::RequireAttr> getRangeChecks(mlir::MLIRContext *context) const;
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
  Dims rounds, unrolledRounds;
  struct {
    std::set<std::string> names, settings;
    size_t symbols = 0;
    int64_t draws = 0;
  } used;
  std::vector<DimSetting> waiting;
};

} // namespace warpsmith::import
