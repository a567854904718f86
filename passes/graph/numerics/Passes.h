// The passes that say where a model's values round. docs/numerics.md has the rules.

#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/Pass.h"

namespace warpsmith::graph {

enum class Precision : uint8_t { F16, BF16, TF32 };

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "passes/graph/numerics/Passes.h.inc"

/// Whether `--graph-set-precision` would find a product to make faster in a simplified model.
bool hasF32Products(mlir::func::FuncOp model);

} // namespace warpsmith::graph
