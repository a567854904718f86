// Recognises a norm of each head of a projection, which the projection's epilogue could compute.

#pragma once

#include "dialects/graph/OpKinds.h"
#include "passes/graph/rewrite/IndexMaps.h"

namespace warpsmith::graph {

/// A rows op each of whose rows is an aligned piece of a row of a product's result.
struct HeadNorm {
  /// It must sum its rows, read the result only at its own point, and store one dense tensor.
  static std::optional<HeadNorm> of(RowsOp op, Product product);

  int64_t size() const { return op.getDomain().back().constantTerm(); }
  /// The point that stores the element at `offset`, if all its coordinates but the last are
  /// provably inside the domain.
  std::optional<Dims> findPoint(Dim offset, const Ranges &ranges) const;

  mutable RowsOp op;
  /// Where each point reads the product's result.
  Dim source;
};

} // namespace warpsmith::graph
