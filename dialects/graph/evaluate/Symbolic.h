// What can be told of a tensor's elements without the model's inputs. This is how shape arithmetic
// folds: an element is traced back through views and maps to constants, extents and iotas.

#pragma once

#include "dialects/graph/evaluate/KnownElement.h"

namespace warpsmith::graph {

/// Whether any input's values, as opposed to its extents, reach the tensor.
bool dependsOnInputs(mlir::Value tensor);

/// The elements, in row-major order, of a tensor whose shape is static and small.
std::optional<llvm::SmallVector<KnownElement>> getKnownElements(mlir::Value tensor,
                                                                const Ranges &ranges);

/// The elements of an integer tensor of any shape as one expression of its coordinates.
std::optional<Dim> getFormula(mlir::Value tensor, const Ranges &ranges);

/// `offset + steps[0]*i0 + steps[1]*i1...`
struct AffineFormula {
  Dim offset;
  Extents steps;
};
std::optional<AffineFormula> getAffineFormula(mlir::Value tensor, const Ranges &ranges);

} // namespace warpsmith::graph
