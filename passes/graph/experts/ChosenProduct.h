// Recognises a product in which each row meets a matrix that it has chosen from a stack.

#pragma once

#include "passes/graph/rewrite/TensorBuilder.h"

#include "dialects/symbolic/Ranges.h"

namespace warpsmith::graph {

/// The op's result, as a matrix, is `rows[p] . stack[choices[p]]` for each row `p`.
struct ChosenProduct {
  /// Takes a batch of vector-matrix products in either order, or a sum of products along the last
  /// axis. It adds views in front of the op, also where it then finds nothing.
  static std::optional<ChosenProduct> match(mlir::Operation *op, const Ranges &symbols);

  /// `[P, K]`, `[P]` and `[groups, N, K]`. The last has fixed extents.
  mlir::Value rows, choices, stack;
};

/// Whether two vectors provably hold the same subscripts, and check them in the same way.
bool areSameChoices(mlir::Value a, mlir::Value b, const Ranges &symbols);

} // namespace warpsmith::graph
