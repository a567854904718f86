// What can be told of a tensor's elements without the model's inputs. This is how shape arithmetic
// folds: an element is traced back through views and maps to constants, extents and iotas.

#pragma once

#include "dialects/graph/evaluate/KnownElement.h"

namespace warpsmith::graph {

/// Whether any input's values, as opposed to its extents, reach the tensor.
bool dependsOnInputs(mlir::Value tensor);

/// The elements, in row-major order, of a tensor whose shape is static and small. Without
/// `premises`, only what the ranges prove is used.
std::optional<llvm::SmallVector<KnownElement>>
getKnownElements(mlir::Value tensor, const Ranges &ranges, Premises *premises = nullptr);

/// The elements of an integer tensor of any shape as one expression of its coordinates.
std::optional<Dim> getFormula(mlir::Value tensor, const Ranges &ranges);

/// `offset + steps[0]*i0 + steps[1]*i1...`
struct AffineFormula {
  Dim offset;
  Extents steps;
};
std::optional<AffineFormula> getAffineFormula(mlir::Value tensor, const Ranges &ranges);

/// The least and the greatest element of an integer tensor that is linear in its coordinates. Its
/// steps may be symbolic, as those of an index into a flattened matrix are.
std::optional<std::pair<Dim, Dim>> getExtremes(mlir::Value tensor, const Ranges &ranges);

} // namespace warpsmith::graph
