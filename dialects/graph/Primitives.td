// The primitives that compute. Those that only move elements are in Views.td.

#ifndef WARPSMITH_GRAPH_PRIMITIVES
#define WARPSMITH_GRAPH_PRIMITIVES

include "dialects/graph/GraphBase.td"
include "mlir/IR/BuiltinAttributeInterfaces.td"

def Graph_ConstantOp : Graph_Op<"constant", [Pure]> {
  let summary = "a tensor known at compile time";
  let description = [{
    Small constants are `dense`. Weights are `dense_resource` handles to memory that the context
    does not copy, usually a mapped file; `Constants.h` reads and makes both. `name` is the
    weight's name in the model.

    ```mlir
    %bias = graph.constant "fc.bias" dense<[0.5, -1.0]> : tensor<2xf16>
    ```
  }];
  let arguments = (ins ElementsAttr:$value, OptionalAttr<StrAttr>:$name);
  let results = (outs Graph_Tensor:$result);
  let builders = [OpBuilder<(ins "::mlir::ElementsAttr":$value,
                                 CArg<"::llvm::StringRef", "{}">:$name)>];
  let hasCustomAssemblyFormat = 1;
  let hasVerifier = 1;
}

def Graph_IotaOp : Graph_Op<"iota", [Pure]> {
  let summary = "the vector 0, 1, 2, ...";
  let description = [{
    ```mlir
    %positions = graph.iota : <[seq] x i64>
    ```
  }];
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = "attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Graph_ExtentOp : Graph_Op<"extent", [Pure]> {
  let summary = "a run-time extent as data";
  let description = [{
    The result is a tensor of rank 0 that holds the value of the expression as an `i64`.

    ```mlir
    %total = graph.extent past + seq : <[] x i64>
    ```
  }];
  let arguments = (ins Sym_DimAttr:$value);
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = "custom<Dim>($value) attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Graph_MapOp : Graph_Op<"map", [Pure, IsolatedFromAbove]> {
  let summary = "a scalar function applied at every position";
  let description = [{
    All operands have the result's shape; with no operands the op is a fill. The body is made of
    `arith` and `math` ops and `graph.check`. It sees each element in its compute type: `f32` for
    narrower floats, `i32` for narrower integers, and `i64` for unsigned integers of 32 bits or
    more. So an epsilon or a mask fill stays exact, and a cast that must round is an `arith.truncf`
    followed by an `arith.extf`.

    ```mlir
    %y = graph.map(%a = %x : f16, %b = %bias : f16) -> <[seq, 128] x f16> {
      %sum = arith.addf %a, %b : f32
      graph.yield %sum : f32
    }
    ```
  }];
  let arguments = (ins Variadic<Graph_Tensor>:$inputs);
  let results = (outs Graph_Tensor:$result);
  let regions = (region SizedRegion<1>:$region);
  let skipDefaultBuilders = 1;
  let builders = [OpBuilder<(ins "TensorType":$type, "::mlir::ValueRange":$inputs,
                                 "ScalarBodyBuilder":$body)>];
  let extraClassDeclaration = [{
    mlir::Block *getBody() { return &getRegion().front(); }
    mlir::Value getYielded() { return getBody()->getTerminator()->getOperand(0); }
  }];
  let hasCustomAssemblyFormat = 1;
  let hasRegionVerifier = 1;
}

def Graph_YieldOp : Graph_Op<"yield", [Pure, Terminator]> {
  let summary = "the result of a region";
  let description = [{
    ```mlir
    graph.yield %sum : f32
    ```
  }];
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

def Graph_CheckOp : Graph_Op<"check", [Pure, AllTypesMatch<["value", "result"]>]> {
  let summary = "passes a scalar on, and reports a fault unless a condition holds";
  let description = [{
    The run goes on after a fault, so later ops must be safe for any value. The caller then gets
    `before`, the value and `after` as an error. A check whose result is unused may be dropped. In
    an op-kind, it does nothing where a guard after `where` is negative.

    ```mlir
    %id = graph.check %given that %inside else "input 'ids' holds " ", which is no token" : i64
    ```
  }];
  let arguments = (ins AnyTypeOf<[I32, I64, F32]>:$value, I1:$holds, StrAttr:$before,
                       StrAttr:$after, OptionalAttr<Sym_DimsAttr>:$where);
  let results = (outs AnyTypeOf<[I32, I64, F32]>:$result);
  let builders = [OpBuilder<(ins "::mlir::Value":$value, "::mlir::Value":$holds,
                                 "::llvm::StringRef":$before, "::llvm::StringRef":$after), [{
    build($_builder, $_state, value.getType(), value, holds, before, after, nullptr);
  }]>];
  let assemblyFormat = [{
    $value `that` $holds (`where` custom<Dims>($where)^)? `else` $before $after attr-dict `:`
    type($value)
  }];
  let extraClassDeclaration = [{
    llvm::ArrayRef<Dim> getGuards() { return getWhere().value_or(llvm::ArrayRef<Dim>()); }
  }];
  let hasFolder = 1;
  let hasVerifier = 1;
}

def Graph_ReduceOp : Graph_Op<"reduce", [Pure]> {
  let summary = "combines the elements along one axis";
  let description = [{
    The axis stays, with extent 1. Elements are combined in the compute type, which operand and
    result share, and `i1` is not allowed. An empty axis gives 0, 1, the lowest or the highest
    value. `max` and `min` pass a NaN on.

    ```mlir
    %sum = graph.reduce sum %x axis 1 : <[seq, 128] x f16> -> <[seq, 1] x f32>
    ```
  }];
  let arguments = (ins Graph_ReduceKind:$kind, Graph_Tensor:$input, I64Attr:$axis);
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = "$kind $input `axis` $axis attr-dict `:` type($input) `->` type($result)";
  let hasVerifier = 1;
}

def Graph_ScanOp : Graph_Op<"scan", [Pure, AllTypesMatch<["input", "result"]>]> {
  let summary = "running sums along one axis";
  let description = [{
    Element `i` of the result is the sum of elements `0` to `i` of the operand.

    ```mlir
    %positions = graph.scan %mask axis 1 : <[batch, seq] x i64>
    ```
  }];
  let arguments = (ins Graph_Tensor:$input, I64Attr:$axis);
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = "$input `axis` $axis attr-dict `:` type($input)";
  let hasVerifier = 1;
}

def Graph_DotOp : Graph_Op<"dot", [Pure]> {
  let summary = "a batch of matrix products";
  let description = [{
    `[batch..., M, K]` times `[batch..., K, N]` is `[batch..., M, N]`. The operands share one float
    type, or are both `i16`, or are 8-bit integers of any signedness. Sums are taken in their
    compute type, which is also the result's. Those of integers wrap.

    ```mlir
    %y = graph.dot %x, %w : <[seq, 64] x f16>, <[64, 32] x f16> -> <[seq, 32] x f16>
    ```
  }];
  let arguments = (ins Graph_Tensor:$lhs, Graph_Tensor:$rhs);
  let results = (outs Graph_Tensor:$result);
  let assemblyFormat = "$lhs `,` $rhs attr-dict `:` type($lhs) `,` type($rhs) `->` type($result)";
  let hasVerifier = 1;
}

class Graph_IndexedOp<string mnemonic, list<Trait> traits> : Graph_Op<mnemonic, [Pure] # traits> {
  let results = (outs Graph_Tensor:$result);
  let extraClassDeclaration = [{
    /// One subscript for each axis of the indexed tensor.
    llvm::SmallVector<Subscript> getSubscripts();
  }];
  let hasCustomAssemblyFormat = 1;
  let hasVerifier = 1;
}

def Graph_GatherOp : Graph_IndexedOp<"gather", []> {
  let summary = "reads elements at computed positions";
  let description = [{
    There is a subscript for each axis of the source. It is either an integer tensor of the
    result's shape, or `axis N`: the result's own coordinate along that axis. A negative index
    counts from the end, and one that is still out of range is clamped. Importers put a
    `graph.check` in front of indices that they cannot prove to be in range.

    ```mlir
    // rows[s, h] = table[ids[s, h], h], where %ids is a broadcast view.
    %rows = graph.gather %table[%ids : i64, axis 1] : <[512, 128] x f16> -> <[seq, 128] x f16>
    ```
  }];
  // `axes` has -1 where the next of `indices` is the subscript.
  let arguments = (ins Graph_Tensor:$source, Variadic<Graph_Tensor>:$indices,
                       DenseI64ArrayAttr:$axes);
  let builders = [OpBuilder<(ins "::llvm::ArrayRef<Dim>":$shape, "::mlir::Value":$source,
                                 "::llvm::ArrayRef<Subscript>":$subscripts)>];
}

def Graph_ScatterOp : Graph_IndexedOp<"scatter", [AllTypesMatch<["dest", "result"]>]> {
  let summary = "overwrites or updates elements at computed positions";
  let description = [{
    The result is `dest` with every element of `updates` written where the subscripts say. They
    are those of `graph.gather`, over the shape of `updates`. A negative index counts from the end,
    and one that is still out of range writes nothing. As in ONNX, two different updates must not
    go to one position. With a kind of reduction they may: each is combined with what is there, in
    no stated order. The elements are then floats, or signless integers of 32 or 64 bits.

    ```mlir
    %new = graph.scatter %rows into %cache[%at : i64, axis 1] : <[seq, 64] x f16> -> <[512, 64] x f16>
    %counts = graph.scatter sum %ones into %zeros[%bins : i64] : <[n] x i32> -> <[256] x i32>
    ```
  }];
  let arguments = (ins Graph_Tensor:$updates, Graph_Tensor:$dest, Variadic<Graph_Tensor>:$indices,
                       DenseI64ArrayAttr:$axes, OptionalAttr<Graph_ReduceKind>:$combine);
  let builders = [OpBuilder<(ins "::mlir::Value":$updates, "::mlir::Value":$dest,
                                 "::llvm::ArrayRef<Subscript>":$subscripts,
                                 CArg<"::std::optional<ReduceKind>", "{}">:$combine)>];
}

#endif
