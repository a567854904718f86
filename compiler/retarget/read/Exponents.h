// Reads the exponentials of an online softmax. Each is either a *weight*, exp2(score - maximum), or
// a *rescale*, exp2(earlier maximum - maximum). A maximum must be exactly that of a range of the
// row's scores: any other shift would cancel over the reals, but could overflow.

#pragma once

#include "compiler/retarget/read/Pointwise.h"

namespace warpsmith::retarget {

/// One query's scores, which differ only in their key.
struct Row {
  auto operator<=>(const Row &) const = default;

  /// A formula of the product of `query` and a key.
  const Formula *score = nullptr;
  Line query, firstKey;
  /// Whether a score may be infinite or NaN.
  bool mayBeSpecial = false;
};

/// The greatest of `scale * score` over some keys of a row.
struct Maximum {
  bool operator==(const Maximum &) const = default;

  const Row *row = nullptr;
  float scale = 0;
  Range keys;
};

struct Exponential {
  Maximum maximum;
  bool isWeight;
  /// A weight's key, or those of a rescale's earlier maximum.
  Range keys;
};

/// A term, and a constant by which it is multiplied.
struct Scaled {
  Term term;
  double factor = 1;
};

class ExponentReader {
public:
  ExponentReader(const Terms &terms, ProductReader &products, FormulaPool::Cache &formulas)
      : terms(terms), products(products), formulas(formulas) {}

  /// `term` is an `Exp2`.
  const Exponential &read(Term term);
  /// Of a positive multiple of a running maximum.
  Maximum readMaximum(Scaled maximum);

  /// Takes constant factors off a term, as long as their product stays moderate.
  Scaled unscale(Scaled scaled) const;
  /// The two sides of a sum or a difference, with their constant factors taken off.
  std::optional<std::array<Scaled, 2>> splitSum(Term term) const;

  /// The axis of K along which the keys lie.
  int keyAxis();

private:
  /// `factor * score` for some keys of a row, or the greatest of those.
  struct Scores {
    const Row *row = nullptr;
    double factor = 1;
    llvm::SmallVector<Range, 1> keys;
  };

  Scores readScore(Scaled score);
  const Scores &readMax(Term term, int depth);
  void findKeyAxis();

  const Terms &terms;
  ProductReader &products;
  FormulaPool::Cache &formulas;
  std::optional<int> foundKeyAxis;
  std::set<Row> rows;
  const Row *lastRow = nullptr;
  Memo<Scores> maxima;
  Memo<Exponential> exponentials;
};

} // namespace warpsmith::retarget
