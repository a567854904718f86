// The passes between an imported model and fusion.

#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/Pass.h"

namespace warpsmith::graph {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "passes/graph/simplify/Passes.h.inc"

} // namespace warpsmith::graph
