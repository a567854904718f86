// The graph dialect, its tensor type and the base class of its ops.

#ifndef WARPSMITH_GRAPH_BASE
#define WARPSMITH_GRAPH_BASE

include "dialects/symbolic/SymBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Graph_Dialect : Dialect {
  let name = "graph";
  let cppNamespace = "::warpsmith::graph";
  let summary = "Whole-tensor computation over symbolic shapes";
  let description = [{
    A model is one `func.func` over `!graph.tensor` values. Importers decompose operators into a
    dozen primitives, and fusion regroups the primitives into op-kinds.
  }];
  let dependentDialects = ["::mlir::arith::ArithDialect", "::mlir::func::FuncDialect",
                           "::mlir::math::MathDialect", "::warpsmith::sym::SymDialect"];
  let useDefaultTypePrinterParser = 1;
  let useDefaultAttributePrinterParser = 1;
  let hasOperationAttrVerify = 1;
  let hasRegionArgAttrVerify = 1;
  let hasRegionResultAttrVerify = 1;
  let extraClassDeclaration = [{
    /// A number that no other weight of this context has.
    unsigned takeResourceNumber() { return resourceCount++; }

  private:
    void registerOpKinds();

    std::atomic<unsigned> resourceCount = 0;
  }];
}

def Graph_TensorType : TypeDef<Graph_Dialect, "Tensor"> {
  let mnemonic = "tensor";
  let summary = "tensor with symbolic extents";
  let description = [{
    Unlike `tensor<?x?xf16>`, this type remembers which extents are equal:

    ```mlir
    !graph.tensor<[batch, seq + past, 128] x f16>
    ```

    The element type says how the tensor is stored, if it ever is. Values that pass between fused
    ops may keep more precision; only a cast inside a `graph.map` is certain to round.
  }];
  let parameters = (ins Sym_DimsParameter:$shape, "::mlir::Type":$elementType);
  let builders = [
    TypeBuilderWithInferredContext<(ins "::llvm::ArrayRef<::warpsmith::Dim>":$shape,
                                        "::mlir::Type":$elementType), [{
      return $_get(elementType.getContext(), shape, elementType);
    }]>
  ];
  let assemblyFormat = "`<` $shape `x` $elementType `>`";
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    int64_t getRank() const { return getShape().size(); }
    Dim getDim(int64_t axis) const { return getShape()[axis]; }
    Dim getNumElements() const { return product(getShape()); }
    /// The extents, if none is symbolic.
    std::optional<llvm::SmallVector<int64_t>> getStaticShape() const;
    /// The type that an element has inside a scalar region.
    mlir::Type getComputeType() const;
    TensorType withShape(llvm::ArrayRef<Dim> shape) const { return get(shape, getElementType()); }
    TensorType withElementType(mlir::Type type) const { return get(getShape(), type); }
  }];
}

def Graph_Relation : I32Enum<"Relation", "how two extents compare", [
    I32EnumCase<"Equal", 0, "is">, I32EnumCase<"AtMost", 1, "at_most">]> {
  let cppNamespace = "::warpsmith::graph";
}

def Graph_RequireAttr : AttrDef<Graph_Dialect, "Require"> {
  let mnemonic = "require";
  let summary = "a relation between extents that is checked at launch";
  let description = [{
    The relation is `is` or `at_most`. The message says which node needs it, and why.

    ```mlir
    #graph.require<past + seq at_most 1024, "Slice_5: the position table has 1024 rows">
    ```
  }];
  let parameters = (ins Sym_DimParameter:$lhs, EnumParameter<Graph_Relation>:$relation,
                        Sym_DimParameter:$rhs, StringRefParameter<>:$message);
  let assemblyFormat = "`<` $lhs $relation $rhs `,` $message `>`";
}

def Graph_WindowAxisAttr : AttrDef<Graph_Dialect, "WindowAxis"> {
  let mnemonic = "window_axis";
  let summary = "how windows step along one spatial axis";
  let description = [{
    The axis has `extent` pixels, `pitch` elements apart. Tap `t` of window `p` is the pixel
    `p*stride + t*dilation - before`. The padding may use the batch coordinates, but its total not.

    ```mlir
    #graph.window_axis<height by 64*width taps 3 stride 2 dilation 1 pad 1, 1>
    ```
  }];
  let parameters = (ins Sym_DimParameter:$extent, Sym_DimParameter:$pitch, "int64_t":$taps,
                        "int64_t":$stride, "int64_t":$dilation, Sym_DimParameter:$before,
                        Sym_DimParameter:$after);
  let assemblyFormat = [{
    `<` $extent `by` $pitch `taps` $taps `stride` $stride `dilation` $dilation
    `pad` $before `,` $after `>`
  }];
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    /// From the first tap to the last.
    int64_t getReach() const { return (getTaps() - 1) * getDilation(); }
    Dim countWindows() const {
      return floorDiv(getBefore() + getExtent() + getAfter() - getReach() - 1, getStride()) + 1;
    }
  }];
}

def Graph_WindowAttr : AttrDef<Graph_Dialect, "Window"> {
  let mnemonic = "window";
  let summary = "the windows of a batch of images, as the rows of a matrix";
  let description = [{
    Rows run through the images and the windows of each. Columns run through the taps, each of
    which has `slots` of them. The first `channels` slots hold its pixel. The other slots, and the
    pixels outside an image, are zero.

    ```mlir
    #graph.window<24 of 32 [<length by 24 taps 3 stride 1 dilation 1 pad 1, 1>]>
    ```
  }];
  let parameters = (ins "int64_t":$channels, "int64_t":$slots,
                        ArrayRefParameter<"WindowAxisAttr">:$axes);
  let assemblyFormat = "`<` $channels `of` $slots ` ` `[` $axes `]` `>`";
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    int64_t countTaps() const;
    /// In one image.
    Dim countWindows() const;
  }];
}

def Graph_MatrixAttr : AttrDef<Graph_Dialect, "Matrix"> {
  let mnemonic = "matrix";
  let summary = "a strided matrix inside an operand";
  let description = [{
    Element `(row, column)` lies at `offset + row*rowStride + column*columnStride`. The offset may
    use the batch coordinates; the strides use none. Here two heads share each matrix of operand 1:

    ```mlir
    #graph.matrix<1[64*seq*floordiv(i0, 2)] by [1, 64]>
    ```

    The left factor of a product may have a `window`, which makes the product a convolution. The
    strides are then those of images and of channels:

    ```mlir
    #graph.matrix<0[0] by [64*n, 1] window <64 of 64 [<n by 64 taps 3 stride 1 dilation 1 pad 1, 1>]>>
    ```
  }];
  let parameters = (ins "unsigned":$operand, Sym_DimParameter:$offset, Sym_DimParameter:$rowStride,
                        Sym_DimParameter:$columnStride, OptionalParameter<"WindowAttr">:$window);
  let assemblyFormat = [{
    `<` $operand `` `[` $offset `]` `by` ` ` `[` $rowStride `,` $columnStride `]`
    (`window` $window^)? `>`
  }];
}

def Graph_ChainAttr : AttrDef<Graph_Dialect, "Chain"> {
  let mnemonic = "chain";
  let summary = "a product that makes the left factor of another";
  let description = [{
    A has `depth` columns, and is first multiplied by `b`.

    ```mlir
    #graph.chain<depth 576 b <2[0] by [1, 576]>>
    ```
  }];
  let parameters = (ins Sym_DimParameter:$depth, "MatrixAttr":$b);
  let assemblyFormat = "`<` `depth` $depth `b` $b `>`";
}

def Graph_BlocksAttr : AttrDef<Graph_Dialect, "Blocks"> {
  let mnemonic = "blocks";
  let summary = "what turns the codes of a product's factors into values";
  let description = [{
    A value is `(code - zero) * scale`, and each `size` codes along K share those two. They are
    matrices shaped like their factor, with a depth of `K / size`, rounded up. `a` holds the scales
    of A. The lists are empty, or have an entry for each right factor.
    ```mlir
    #graph.blocks<16 a <2[0] by [4, 1]> scales [<3[0] by [1, 16]>]>
    ```
  }];
  let parameters = (ins "int64_t":$size, OptionalParameter<"MatrixAttr">:$leftScales,
                        OptionalArrayRefParameter<"MatrixAttr">:$scales,
                        OptionalArrayRefParameter<"MatrixAttr">:$zeros);
  let assemblyFormat = [{
    `<` $size (`a` $leftScales^)? (`scales` ` ` `[` $scales^ `]`)? (`zeros` ` ` `[` $zeros^ `]`)? `>`
  }];
}

def Graph_RunsAttr : AttrDef<Graph_Dialect, "Runs"> {
  let mnemonic = "runs";
  let summary = "a list that cuts a product's rows into runs of one group";
  let description = [{
    The operand is a vector of `i32`. It holds the number of runs, then the first row of each, and
    from there to its end the number of rows. A run has from 1 to `longest` rows.

    ```mlir
    #graph.runs<3 of at most 128>
    ```
  }];
  let parameters = (ins "unsigned":$operand, Sym_DimParameter:$longest);
  let assemblyFormat = "`<` $operand `of` `at` `most` $longest `>`";
}

def Graph_GroupsAttr : AttrDef<Graph_Dialect, "Groups"> {
  let mnemonic = "groups";
  let summary = "gives each row of a product the right factors of its own group";
  let description = [{
    The operand holds an `i32` for each row: one of `count` groups, or else it is clamped. A row of
    group `g` meets the columns from `g*stride` on, of the right factors and of their scales and zero
    points. The `runs` are a hint, without which each row is multiplied by itself.

    `sources` is an operand with an `i32` for each row too: the row of A that it takes. A then has as
    many rows as fit in its tensor, and any other reads as zeros.

    ```mlir
    #graph.groups<2 of 8 by 1536 runs <3 of at most 128> sources 4>
    ```
  }];
  let parameters = (ins "unsigned":$operand, "int64_t":$count, "int64_t":$stride,
                        OptionalParameter<"RunsAttr">:$runs,
                        OptionalParameter<"std::optional<unsigned>">:$sources);
  let assemblyFormat = [{
    `<` $operand `of` $count `by` $stride (`runs` $runs^)? (`sources` $sources^)? `>`
  }];
  let extraClassDeclaration = [{
    /// The columns of a right factor, if each group has `n` of them.
    Dim countColumns(const Dim &n) const { return (getCount() - 1) * getStride() + n; }
  }];
}

def Graph_PlaceAttr : AttrDef<Graph_Dialect, "Place"> {
  let mnemonic = "place";
  let summary = "an element of an operand";
  let description = [{
    ```mlir
    #graph.place<3[4*i0]>
    ```
  }];
  let parameters = (ins "unsigned":$operand, Sym_DimParameter:$offset);
  let assemblyFormat = "`<` $operand `` `[` $offset `]` `>`";
}

def Graph_PagesAttr : AttrDef<Graph_Dialect, "Pages"> {
  let mnemonic = "pages";
  let summary = "where each sequence has its keys and values";
  let description = [{
    Sequence `s` has `lengths[s]` keys. Key `j` is row `j % size` of page `table[s, j / size]`.
    Pages lie `keyStride` elements apart in K, and `valueStride` in V. `table` and `lengths` are the
    numbers of operands of i32. The size is a power of two, from 16. `order` is a third, which has the
    number of each sequence once, and says which to start first.

    ```mlir
    #graph.pages<16 by [8192, 8192] table 5 lengths 6 order 7>
    ```
  }];
  let parameters = (ins "int64_t":$size, "int64_t":$keyStride, "int64_t":$valueStride,
                        "unsigned":$table, "unsigned":$lengths,
                        OptionalParameter<"std::optional<unsigned>">:$order);
  let assemblyFormat = [{
    `<` $size `by` ` ` `[` $keyStride `,` $valueStride `]` `table` $table `lengths` $lengths
    (`order` $order^)? `>`
  }];
}

def Graph_SequencesAttr : AttrDef<Graph_Dialect, "Sequences"> {
  let mnemonic = "sequences";
  let summary = "the sequences whose queries an attention has, one after another";
  let description = [{
    Sequence `s` has the queries from `starts[s]` up to `starts[s + 1]`, and `owners[q]` is the
    sequence of query `q`. Both are the numbers of operands of i32. The starts rise from 0 to the
    number of queries.

    ```mlir
    #graph.sequences<starts 3 owners 4>
    #graph.sequences<starts 3 owners 4 pages <16 by [8192, 8192] table 5 lengths 6>>
    ```
  }];
  let parameters = (ins "unsigned":$starts, "unsigned":$owners,
                        OptionalParameter<"PagesAttr">:$pages);
  let assemblyFormat = "`<` `starts` $starts `owners` $owners (`pages` $pages^)? `>`";
}

def Graph_ReduceKind : I32EnumAttr<"ReduceKind", "how a reduction combines two elements", [
    I32EnumAttrCase<"Sum", 0, "sum">, I32EnumAttrCase<"Prod", 1, "prod">,
    I32EnumAttrCase<"Max", 2, "max">, I32EnumAttrCase<"Min", 3, "min">]> {
  let cppNamespace = "::warpsmith::graph";
}

defvar Graph_Tensor = Graph_TensorType;

class Graph_Op<string mnemonic, list<Trait> traits = []> : Op<Graph_Dialect, mnemonic, traits>;

#endif
