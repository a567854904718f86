// Reads the two sums of an online softmax, and from them attention and its log-sum-exp.
//
// Each sum must have every key's weight once, rescaled to the final maximum, and that maximum must
// be over exactly those keys. The maxima then cancel in the quotient.

#pragma once

#include "compiler/retarget/read/Exponents.h"

namespace warpsmith::retarget {

class SoftmaxReader {
public:
  SoftmaxReader(const Terms &terms, ProductReader &products, FormulaPool::Cache &formulas)
      : terms(terms), products(products), formulas(formulas), exponents(terms, products, formulas) {
  }

  /// The maximum to which a whole sum of weights belongs.
  Maximum readTotal(Term sum);
  /// A `PointwiseReader::Hook`.
  const Formula *readResult(Term term, PointwiseReader &outer);

private:
  /// A vector of weights and zeros.
  struct Weights {
    Maximum maximum;
    Positions keys;
  };
  /// Reads one term of a sum. It gives the maximum that the term belongs to, and what is left to
  /// read of it, if anything.
  using ReadTerm = llvm::function_ref<std::pair<Maximum, Term>(Term)>;

  Maximum walkSum(Term sum, ReadTerm readTerm);
  const Exponential &readWeight(Term term);
  const Weights &readWeights(uint32_t vector);
  std::pair<Maximum, Line> readWeightedValues(Term sum);
  Source sourceOf(Op op, const Maximum &maximum, Line values = {});
  const Formula *readAttention(Term values, Term total, PointwiseReader &outer);
  const Formula *readLogSumExp(Scaled shift, Scaled logarithm, PointwiseReader &outer);

  const Terms &terms;
  ProductReader &products;
  FormulaPool::Cache &formulas;
  ExponentReader exponents;
  llvm::DenseMap<Term, Maximum> totals;
  Memo<Weights> weights;
};

} // namespace warpsmith::retarget
