// The passes that say where a model's values round.

include "mlir/Pass/PassBase.td"

def RoundDecisions : Pass<"graph-round-decisions", "::mlir::func::FuncOp"> {
  let summary = "Gives one value to each 16-bit tensor that decides something";
  let description = [{
    Such a tensor is f32 inside a kernel and rounded in memory, so a comparison could see both
    values. This rounds it where it is computed, for all readers. The tensors that it comes from,
    back to the nearest product, are rounded too if they have several readers.
  }];
}

def SetPrecision : Pass<"graph-set-precision", "::mlir::func::FuncOp"> {
  let summary = "Makes the f32 products of a simplified model narrower";
  let description = [{
    With `f16` or `bf16`, the factors of products are stored in that type. So are the projections
    that an attention scales or rotates, and large embedding tables. A weight too large for the type
    is an error, and a remark names each product that stays f32.

    For `f16`, a factor that may be too small is rescaled at run time. The function is marked
    `graph.narrowed`, so that overflows are checked after fusion. Attention over an f32 cache stays
    f32. The function is then marked `graph.tf32_caches`, unless that would also round a product of
    positions. With `tf32`, the function is only marked `graph.tf32`.
  }];
  let options = [
    Option<"precision", "precision", "Precision", "Precision::F16", "The type of the factors", [{
      ::llvm::cl::values(clEnumValN(Precision::F16, "f16", "IEEE half precision"),
                         clEnumValN(Precision::BF16, "bf16", "bfloat16"),
                         clEnumValN(Precision::TF32, "tf32", "f32 with a 10-bit mantissa"))
    }]>
  ];
}
