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

def SetPrecision : Pass<"graph-set-precision", "::mlir::func::FuncOp"> {
  let summary = "Makes the f32 products of a simplified model narrower";
  let description = [{
    With `f16` or `bf16`, the factors of products are stored in that type, as are large tables that
    are gathered from. Everything else stays f32: the model's inputs and outputs, residual sums,
    norms, scores, masks and arithmetic on positions. A weight too large for the type is an error.
    Attention over an f32 cache stays f32 too. The function is then marked `graph.tf32_caches`,
    unless that would also round a product of positions.
    With `tf32`, the function is only marked `graph.tf32`.
  }];
  let options = [
    Option<"precision", "precision", "Precision", "Precision::F16", "The type of the factors", [{
      ::llvm::cl::values(clEnumValN(Precision::F16, "f16", "IEEE half precision"),
                         clEnumValN(Precision::BF16, "bf16", "bfloat16"),
                         clEnumValN(Precision::TF32, "tf32", "f32 with a 10-bit mantissa"))
    }]>
  ];
}
