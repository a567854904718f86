// Reads a term as scalar code over a few sources, exactly as the kernel computes it.

#pragma once

#include "compiler/retarget/read/Formula.h"
#include "compiler/retarget/read/Products.h"

#include "llvm/ADT/STLFunctionalExtras.h"

namespace warpsmith::retarget {

/// What a source of a formula reads for one element.
struct Source {
  bool operator==(const Source &) const = default;

  const Formula *formula;
  /// One for each of the formula's tensors. V's line runs along the keys.
  std::array<Line, 3> lines{};
  /// For an attention: the axis of K along which the keys lie, and those that the row has.
  int keyAxis = -1;
  Range keys;
};

class PointwiseReader {
public:
  /// Is offered each term that has a weight. Null says to read it as scalar code.
  using Hook = llvm::function_ref<const Formula *(Term, PointwiseReader &)>;

  PointwiseReader(const Terms &terms, ProductReader &products, FormulaPool::Cache &formulas,
                  Hook readWeighted = nullptr)
      : terms(terms), products(products), formulas(formulas), readWeighted(readWeighted) {}

  const Formula *read(Term term);
  /// Refuses a second source of the same kind and tensors, which the formula could not tell apart.
  const Formula *add(const Source &source);

  llvm::SmallVector<Source, 2> sources;

private:
  const Formula *readNode(Term term);

  const Terms &terms;
  ProductReader &products;
  FormulaPool::Cache &formulas;
  Hook readWeighted;
  llvm::SmallDenseMap<Term, const Formula *, 8> known;
  int visited = 0;
};

} // namespace warpsmith::retarget
