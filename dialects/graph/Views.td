// The primitives that rearrange elements without looking at them.

#ifndef WARPSMITH_GRAPH_VIEWS
#define WARPSMITH_GRAPH_VIEWS

include "dialects/graph/GraphBase.td"

class Graph_ViewOp<string mnemonic, dag attributes = (ins), string syntax = "">
    : Graph_Op<mnemonic, [Pure]> {
  let arguments = !con((ins Graph_Tensor:$input), attributes);
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = "$input " # syntax # " attr-dict `:` type($input) `->` type($result)";
  let hasVerifier = 1;
}

def Graph_ReshapeOp : Graph_ViewOp<"reshape"> {
  let summary = "the same elements, in row-major order, in another shape";
  let description = [{
    ```mlir
    %heads = graph.reshape %x : <[seq, 128] x f16> -> <[seq, 2, 64] x f16>
    ```
  }];
}

def Graph_TransposeOp
    : Graph_ViewOp<"transpose", (ins DenseI64ArrayAttr:$permutation), "$permutation"> {
  let summary = "reorders the axes";
  let description = [{
    Axis `i` of the result is axis `permutation[i]` of the operand.

    ```mlir
    %t = graph.transpose %x [1, 0] : <[seq, 64] x f16> -> <[64, seq] x f16>
    ```
  }];
}

def Graph_BroadcastOp : Graph_ViewOp<"broadcast"> {
  let summary = "repeats elements";
  let description = [{
    As in NumPy, shapes are aligned at their last axis, and missing axes and axes of extent 1
    repeat.

    ```mlir
    %rows = graph.broadcast %bias : <[128] x f16> -> <[seq, 128] x f16>
    ```
  }];
}

def Graph_SliceOp : Graph_ViewOp<"slice", (ins Sym_DimsAttr:$starts, DenseI64ArrayAttr:$steps),
                                 "`from` custom<Dims>($starts) `by` $steps"> {
  let summary = "evenly spaced elements";
  let description = [{
    Along each axis, element `i` of the result is element `start + i * step` of the operand. A step
    may be negative.

    ```mlir
    %odd = graph.slice %x from [past, 1] by [1, 2] : <[past + seq, 64] x f16> -> <[seq, 32] x f16>
    ```
  }];
}

def Graph_ConcatOp : Graph_Op<"concat", [Pure]> {
  let summary = "joins tensors along one axis";
  let description = [{
    ```mlir
    %k = graph.concat %old, %new axis 0 : <[past, 64] x f16>, <[seq, 64] x f16> -> <[past + seq, 64] x f16>
    ```
  }];
  let arguments = (ins Variadic<Graph_Tensor>:$inputs, I64Attr:$axis);
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = [{
    $inputs `axis` $axis attr-dict `:` custom<TensorTypes>(type($inputs)) `->` type($result)
  }];
  let hasVerifier = 1;
}

def Graph_UnfoldOp : Graph_Op<"unfold", [Pure]> {
  let summary = "the sliding windows of a channels-last tensor";
  let description = [{
    `[lead..., H, W, C]` becomes `[lead..., P, Q, R, S, C2]`, with one spatial axis for each stride.
    Element `(l, p, q, r, s, c)` is element `(l, p*stride + r*dilation - before, ..., c)` of the
    operand, or 0 if that lies outside it. So `C2` may exceed `C`. The taps `R` and `S` are
    constants, and `P` counts the windows that fit between the paddings.

    A padding may be negative. It may also depend on the coordinates of the lead axes, as long as
    `before + after` does not. A convolution is a `graph.dot` whose left factor is these windows,
    reshaped to one row each.

    ```mlir
    %windows = graph.unfold %x strides [2, 2] dilations [1, 1] before [1, 1] after [1, 1]
        : <[n, 8, 8, 16] x f16> -> <[n, 4, 4, 3, 3, 16] x f16>
    ```
  }];
  let arguments = (ins Graph_Tensor:$input, DenseI64ArrayAttr:$strides,
                       DenseI64ArrayAttr:$dilations, Sym_DimsAttr:$before, Sym_DimsAttr:$after);
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = [{
    $input `strides` $strides `dilations` $dilations `before` custom<Dims>($before)
    `after` custom<Dims>($after) attr-dict `:` type($input) `->` type($result)
  }];
  let extraClassDeclaration = [{
    size_t getSpatialRank() { return getStrides().size(); }
    size_t getLeadRank() { return getInput().getType().getRank() - getSpatialRank() - 1; }
    /// `[H, W]`, `[P, Q]` and `[R, S]`.
    llvm::ArrayRef<Dim> getExtents();
    llvm::ArrayRef<Dim> getPositions();
    llvm::ArrayRef<Dim> getTaps();
    /// How many windows fit along a spatial axis.
    Dim countWindows(size_t axis);
    /// Where the element at `index` of the result comes from. That may lie outside the operand.
    Dims getSourceIndex(llvm::ArrayRef<Dim> index);
    /// The windows that are the rows of a product's left factor, or null.
    static UnfoldOp findBehind(mlir::Value leftFactor);
  }];
  let hasVerifier = 1;
}

#endif
