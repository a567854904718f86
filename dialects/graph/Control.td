// The ops that the host carries out between launches.

#ifndef WARPSMITH_GRAPH_CONTROL
#define WARPSMITH_GRAPH_CONTROL

include "dialects/graph/GraphBase.td"
include "mlir/IR/SymbolInterfaces.td"

def Graph_ReadOp : Graph_Op<"read"> {
  let summary = "gives a symbol the value of a tensor";
  let description = [{
    The operand is an `i64` of rank 0, and the host waits for it. Only later ops may mention the
    symbol. The function's requirements that mention it are checked here. `bound` is a limit that
    the value never exceeds.

    ```mlir
    graph.read %count as "found" at_most seq : <[] x i64>
    %places = graph.iota : <[found] x i64>
    ```
  }];
  let arguments = (ins Graph_Tensor:$input, StrAttr:$symbol, OptionalAttr<Sym_DimAttr>:$bound);
  let assemblyFormat = "$input `as` $symbol (`at_most` custom<Dim>($bound)^)? attr-dict `:` type($input)";
  let hasVerifier = 1;
}

def Graph_LoopOp : Graph_Op<"loop", [DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "calls a function repeatedly";
  let description = [{
    `symbol` counts the calls from 0, and afterwards is their number. That is `count`, unless the
    loop is `conditional`: it then also stops once its first carried value, a boolean, is false.

    The first `carried` results of a call replace that many operands for the next one, and those of
    the last call are results of the loop. The other results are stacked along a new first axis.
    If there is at most one call, their shapes may mention symbols that the body reads; without a
    call, those are 0. Each call checks the body's requirements.

    ```mlir
    %last, %all = graph.loop @step(%first, %x) for "t" below seq carried 1
        : (!graph.tensor<[8] x f32>, !graph.tensor<[seq, 8] x f32>)
        -> (!graph.tensor<[8] x f32>, !graph.tensor<[seq, 8] x f32>)
    ```
  }];
  let arguments = (ins FlatSymbolRefAttr:$callee, Variadic<Graph_Tensor>:$inputs, StrAttr:$symbol,
                       Sym_DimAttr:$count, I64Attr:$carried, UnitAttr:$conditional);
  let results = (outs Variadic<Graph_Tensor>:$outputs);
  let assemblyFormat = [{
    $callee `(` $inputs `)` `for` $symbol `below` custom<Dim>($count) `carried` $carried
    (`conditional` $conditional^)? attr-dict `:` functional-type($inputs, $outputs)
  }];
  let extraClassDeclaration = [{
    mlir::func::FuncOp getFunction();
  }];
}

#endif
