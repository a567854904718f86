// Seeded random models of primitives, over the symbols `a` and `b`.

#pragma once

#include "dialects/graph/evaluate/Evaluate.h"

#include "mlir/IR/BuiltinOps.h"

namespace warpsmith::graph {

/// With `isStatic`, the model has no symbols.
mlir::OwningOpRef<mlir::ModuleOp> createRandomModel(mlir::MLIRContext &context, unsigned seed,
                                                    bool isStatic);

/// Floats lie in [-1, 1], and integers in [-7, 7], so that some indices are out of range.
Array createRandomArray(TensorType type, const SymbolValues &symbols, unsigned seed);

} // namespace warpsmith::graph
