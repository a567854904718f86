// The passes that turn primitives into op-kinds and give their tensors a place.

include "mlir/Pass/PassBase.td"

def Fuse : Pass<"graph-fuse", "::mlir::func::FuncOp"> {
  let summary = "Regroups primitives into op-kinds";
  let description = [{
    Afterwards the function holds only constants and op-kinds, and each of its results is a result
    of an op-kind that no other shares. docs/fusion.md says what fuses, and why.
  }];
  let options = [
    Option<"prologues", "prologues", "bool", "false",
           "Apply pointwise work to the left factor inside products of at most 256 columns">,
    Option<"rowEpilogues", "row-epilogues", "bool", "false",
           "Reduce along rows inside products of at most 256 columns">,
    Option<"attention", "attention", "bool", "false", "Recognise attention">,
    Option<"caches", "caches", "bool", "false",
           "Let an output that appends to an input grow in that input's buffer">,
    Option<"deviceLength", "device-length", "bool", "false",
           "As caches, with their length in device memory">
  ];
}

def CheckNarrowing : Pass<"graph-check-narrowing", "::mlir::func::FuncOp"> {
  let summary = "Reports a fault where a tensor that `--precision` made narrow overflows";
  let description = [{
    Only fusion knows which of those tensors are stored or multiplied, and the others never round.
    Each such store and prologue gets a `graph.check`, except in the nodes that `graph.narrowed`
    lists as computing in 16 bits by the model's own choice.
  }];
}

def PackWeights : Pass<"graph-pack-weights", "::mlir::func::FuncOp"> {
  let summary = "Aligns the constant factors of products";
  let description = [{
    A constant matrix whose pitch or offset is not a multiple of 16 bytes is laid out again with K
    contiguous and a padded pitch. Constants that nothing reads are dropped.
  }];
}

def PlanMemory : Pass<"graph-plan-memory", "::mlir::func::FuncOp"> {
  let summary = "Places intermediate tensors in the workspace";
  let description = [{
    Gives op-kinds `graph.offsets`, in bytes for each result (-1 for one that lives in an output),
    and the function `graph.workspace`, its size.
  }];
  let options = [
    Option<"reuse", "reuse", "bool", "true", "Let tensors whose lifetimes are apart share memory">
  ];
}
