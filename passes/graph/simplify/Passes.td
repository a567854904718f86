// The passes that rewrite primitives into primitives.

include "mlir/Pass/PassBase.td"

def Simplify : Pass<"graph-simplify", "::mlir::func::FuncOp"> {
  let summary = "Folds constants and shape arithmetic, and removes what exporters leave behind";
  let description = [{
    One sweep over the ops, so the time is linear. docs/graph-dialect.md lists the rewrites. Two
    things are never done: a mask or an index that is computed from coordinates does not become a
    constant, and a weight is not copied for a mere view of it.
  }];
}
