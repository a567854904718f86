// The op-kinds, each of which becomes one kernel, and the ops of their scalar bodies.

#ifndef WARPSMITH_GRAPH_OP_KINDS
#define WARPSMITH_GRAPH_OP_KINDS

include "dialects/graph/GraphBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"

//===------------------------------------------------------------------------------------------===//
// Interfaces
//===------------------------------------------------------------------------------------------===//

def Graph_OpKind : OpInterface<"OpKind"> {
  let cppNamespace = "::warpsmith::graph";
  let description = [{
    One launch. Its body is straight-line scalar code that runs at every point of a domain, whose
    coordinates are `i0`, `i1`... Operands and results are dense row-major buffers, which the body
    reaches by their number and an element offset. Every element of a result is stored exactly
    once, unless the result is tied to an operand.
  }];
  let methods = [
    InterfaceMethod<"The extent of each coordinate.", "::llvm::ArrayRef<::warpsmith::Dim>",
                    "getDomain">,
    InterfaceMethod<"The scalar code.", "::mlir::Region &", "getBodyRegion">,
    InterfaceMethod<"The operand that a result updates in place, or null.", "::mlir::Value",
                    "getTiedOperand", (ins "unsigned":$result), "", "return {};">
  ];
  let extraSharedClassDeclaration = [{
    ::mlir::Block *getBody() { return &$_op.getBodyRegion().front(); }
    /// For instance "fused_region".
    ::llvm::StringRef getKindName() { return $_op->getName().stripDialect(); }
  }];
}

def Graph_Product : OpInterface<"Product", [Graph_OpKind]> {
  let cppNamespace = "::warpsmith::graph";
  let description = [{
    An op-kind over the domain `[batch..., M, N]` that multiplies an M x K matrix A by one or two
    K x N matrices. Its body is the epilogue, and takes one accumulator for each of them.

    In a quantised product the right factors are codes of 8 bits or fewer, and so may A be; `blocks`
    says how they are scaled. Beside an A that is not codes they are *prepared*: finite, and
    interleaved along K as `Codes.h` describes.

    A product of integers has the factors that `graph.dot` allows, and accumulators of `i32`.

    A product with `groups`, such as the experts of a mixture, has no batch and no window.
  }];
  let methods = [
    InterfaceMethod<"K.", "::warpsmith::Dim", "getDepth">,
    InterfaceMethod<"The left factor.", "::warpsmith::graph::MatrixAttr", "getA">,
    InterfaceMethod<"The right factors.", "::llvm::SmallVector<::warpsmith::graph::MatrixAttr, 2>",
                    "getBs">,
    InterfaceMethod<"The scales and zero points of blocks of codes, or null.",
                    "::warpsmith::graph::BlocksAttr", "getBlocksAttr">,
    InterfaceMethod<"Which columns of the right factors each row meets, or null for the same ones.",
                    "::warpsmith::graph::GroupsAttr", "getGroupsAttr">,
    InterfaceMethod<"What is applied to each element of A first, or null.", "::mlir::Block *",
                    "getPrologue", (ins), "", "return nullptr;">,
    InterfaceMethod<"The product that A goes through before the prologue, or null.",
                    "::warpsmith::graph::ChainAttr", "getChainAttr", (ins), "", "return nullptr;">
  ];
  let extraSharedClassDeclaration = [{
    ::llvm::ArrayRef<Dim> getBatch() { return $_op.getDomain().drop_back(2); }
    Dim getM() { return $_op.getDomain().drop_back().back(); }
    Dim getN() { return $_op.getDomain().back(); }
    /// K, or the depth of the chained product.
    Dim getColumnsOfA() {
      return $_op.getChainAttr() ? $_op.getChainAttr().getDepth() : $_op.getDepth();
    }
    /// The operand that lists the rows of A, if they are gathered.
    std::optional<unsigned> getSources() {
      return $_op.getGroupsAttr() ? $_op.getGroupsAttr().getSources() : std::nullopt;
    }
    /// M, or how many rows there are to gather.
    Dim getRowsOfA() {
      if (!getSources())
        return getM();
      MatrixAttr a = $_op.getA();
      Dim room = product(shapeOf($_op->getOperand(a.getOperand()))) - a.getOffset();
      return max(floorDiv(room - $_op.getDepth(), a.getRowStride()) + 1, 0);
    }
    /// The element type of A, and of all factors unless they are codes.
    ::mlir::Type getFactorType() {
      return elementTypeOf($_op->getOperand($_op.getA().getOperand()));
    }
    ::mlir::Type getRightType() {
      return elementTypeOf($_op->getOperand($_op.getBs().front().getOperand()));
    }
    bool isQuantized() {
      return ::mlir::isa<::mlir::FloatType>(getFactorType()) && isCode(getRightType());
    }
    /// Whether the factors are 8-bit integers, each signed or unsigned.
    bool multipliesBytes() { return getFactorType().isInteger(8) && getRightType().isInteger(8); }
    bool hasPreparedCodes() { return isQuantized() && !isCode(getFactorType()); }
  }];
}

//===------------------------------------------------------------------------------------------===//
// Op-kinds
//===------------------------------------------------------------------------------------------===//

class Graph_OpKindOp<string mnemonic, Trait interface>
    : Graph_Op<mnemonic, [interface, IsolatedFromAbove, NoTerminator]> {
  dag common = (ins Variadic<Graph_Tensor>:$inputs, Sym_DimsAttr:$domain);
  // Each result is a buffer of its own: an unused op may go, but two equal ops must not merge.
  let results = (outs Res<Variadic<Graph_Tensor>, "", [MemAlloc]>:$outputs);
  let regions = (region SizedRegion<1>:$bodyRegion);
  string head = "`(` $inputs `)` `over` custom<Dims>($domain) ";
  string types = " attr-dict-with-keyword `:` functional-type($inputs, $outputs) ";
  let hasRegionVerifier = 1;
}

def Graph_RowsOp : Graph_OpKindOp<"rows", Graph_OpKind> {
  let summary = "pointwise, gather and row-reduction work";
  let description = [{
    A row is all points that differ only in the last coordinate. With `in_place`, the one result is
    operand 0, updated where the body stores; nothing else may use that operand.

    ```mlir
    %y = graph.rows(%x) over [seq, 128]
        : (!graph.tensor<[seq, 128] x f16>) -> !graph.tensor<[seq, 128] x f16> {
      %e = graph.load 0[128*i0 + i1] : f32
      %sum = graph.row_reduce sum %e : f32
      %share = arith.divf %e, %sum : f32
      graph.store %share to 0[128*i0 + i1] : f32
    }
    ```
  }];
  let arguments = !con(common, (ins UnitAttr:$in_place));
  let assemblyFormat = head # "(`in_place` $in_place^)?" # types # "$bodyRegion";
  let extraClassDeclaration = [{
    mlir::Value getTiedOperand(unsigned) { return getInPlace() ? getOperand(0) : nullptr; }
  }];
}

class Graph_ProductOp<string mnemonic> : Graph_OpKindOp<mnemonic, Graph_Product> {
  dag left = !con(common, (ins Sym_DimAttr:$depth, Graph_MatrixAttr:$a,
                               OptionalAttr<Graph_BlocksAttr>:$blocks,
                               OptionalAttr<Graph_GroupsAttr>:$groups));
  string factors = head # "`depth` custom<Dim>($depth) `a` $a ";
  string blocks = " (`blocks` $blocks^)? (`groups` $groups^)?";
}

def Graph_MatmulOp : Graph_ProductOp<"matmul"> {
  let summary = "a bare, possibly batched product";
  let description = [{
    The body only stores the accumulator.

    ```mlir
    %y = graph.matmul(%x, %w) over [seq, 32] depth 64 a <0[0] by [64, 1]> b <1[0] by [32, 1]>
        : (!graph.tensor<[seq, 64] x f16>, !graph.tensor<[64, 32] x f16>)
        -> !graph.tensor<[seq, 32] x f16> {
    ^bb0(%sum: f32):
      graph.store %sum to 0[32*i0 + i1] : f32
    }
    ```
  }];
  let arguments = !con(left, (ins Graph_MatrixAttr:$b));
  let assemblyFormat = factors # "`b` $b" # blocks # types # "$bodyRegion";
  let extraClassDeclaration = [{
    llvm::SmallVector<MatrixAttr, 2> getBs() { return {getB()}; }
  }];
}

class Graph_FusedProductOp<string mnemonic, dag right, string syntax, string getters>
    : Graph_ProductOp<mnemonic> {
  let arguments = !con(left, right);
  let regions = (region SizedRegion<1>:$bodyRegion, MaxSizedRegion<1>:$prologueRegion);
  let assemblyFormat =
      factors # syntax # blocks # types # "(`prologue` $prologueRegion^ `then`)? $bodyRegion";
  let extraClassDeclaration = [{
    llvm::SmallVector<MatrixAttr, 2> getBs() { return {}] # getters # [{}; }
    mlir::Block *getPrologue() {
      return getPrologueRegion().empty() ? nullptr : &getPrologueRegion().front();
    }
  }];
}

def Graph_FusedRegionOp
    : Graph_FusedProductOp<"fused_region",
                           (ins Graph_MatrixAttr:$b, OptionalAttr<Graph_ChainAttr>:$chain),
                           "(`chain` $chain^)? `b` $b", "getB()"> {
  let summary = "a product with scalar work before or after it";
  let description = [{
    The epilogue may load, reduce along N and store several results. The optional prologue runs
    over `[batch..., M, K]`. It takes an element of A, may load, and yields the value that is
    multiplied, after rounding to the factors' type. With a `chain`, which needs factors of 16
    bits, the prologue takes the sums of that product instead.

    ```mlir
    %y = graph.fused_region(%x, %w, %bias) over [seq, 32] depth 64
        a <0[0] by [64, 1]> b <1[0] by [32, 1]> : (...) -> !graph.tensor<[seq, 32] x f16> prologue {
    ^bb0(%element: f32):
      %size = math.absf %element : f32
      graph.yield %size : f32
    } then {
    ^bb0(%sum: f32):
      %b = graph.load 2[i1] : f32
      %biased = arith.addf %sum, %b : f32
      graph.store %biased to 0[32*i0 + i1] : f32
    }
    ```
  }];
}

def Graph_GatedOp
    : Graph_FusedProductOp<"gated", (ins Graph_MatrixAttr:$gate, Graph_MatrixAttr:$up),
                           "`gate` $gate `up` $up", "getGate(), getUp()"> {
  let summary = "two products of one left factor that meet in the epilogue";
  let description = [{
    As `graph.fused_region`, with two accumulators.

    ```mlir
    %y = graph.gated(%x, %wg, %wu) over [seq, 32] depth 64 a <0[0] by [64, 1]>
        gate <1[0] by [32, 1]> up <2[0] by [32, 1]> : (...) -> !graph.tensor<[seq, 32] x f16> {
    ^bb0(%gate: f32, %up: f32):
      %active = math.tanh %gate : f32
      %gated = arith.mulf %active, %up : f32
      graph.store %gated to 0[32*i0 + i1] : f32
    }
    ```
  }];
}

def Graph_AttentionOp : Graph_OpKindOp<"attention", Graph_OpKind> {
  let summary = "softmax(scale * Q K^T) V, without storing the scores";
  let description = [{
    The domain is `[batch..., queries, value size]`. Q has a row of `depth` elements for each query;
    K and V have a row for each of the `keys`. Both sizes are constants of at most 256, or 512 in
    16 bits. Rows are contiguous and start at multiples of 16 bytes. The body takes an element of
    the output. It may also take the query's log-sum-exp, `log(sum(exp(score)))`, which is the same
    all along a row.

    Scores live in `[batch..., queries, keys]`. A key has no weight at all for a query

    - if a guard after `where` is negative. A guard is `c - key + query`, `c + key - query`,
      `c - key` or `c + key`, and `c` has no coordinates.
    - from the `valid` count on, an i64 for each batch entry that may lie outside `[0, keys]`.
      Whatever such rows of K and V hold, even NaN, does not reach the result.

    The optional `score` region takes each scaled score and yields the one that counts, which may be
    `-inf`. A query for which no key has weight gives NaN, or zeros with `zero_dead_rows` or if
    `keys` is 0. One with a score of NaN or `+inf` gives NaN. With `zero_nan_rows`, the weights of
    both kinds of query are zeros. Whatever those flags say, the log-sum-exp is `-inf` if no key has
    weight, and else NaN or `+inf` if a score is.

    `spans` is a hint about that region: four i32 `a, b, c, d`, shared by each aligned group of
    `spanQueries` queries. Only keys in `[a, d)` can matter, with `0 <= a` and `d <= keys`, and the
    region changes no score in `[b, c)`. Either range may be empty or inverted. Guards still apply.

    `moderate` is a hint about a mask whose fill may be finite: an aligned run of `moderateFlags` i8
    for each batch entry, unless their tensor is empty. The spans then have two more numbers `e, f`.
    If all of an entry's flags are 1, only keys in `[e, f)` can matter.

    With `sequences`, a query sees only the keys of its own sequence, and nothing that other rows of
    K and V hold reaches its result. Those keys have the same numbers as the sequence's queries,
    unless they lie in pages. They then count from 0, and in a guard a query counts as one of the
    last keys of its sequence, the last query as the last key. There is no `valid` and no `spans`.

    ```mlir
    %y = graph.attention(%q, %k, %v, %bias) over [4, seq, 64] keys past + seq depth 64
        q <0[64*i0] by [256, 1]> k <1[64*floordiv(i0, 2)] by [128, 1]>
        v <2[64*floordiv(i0, 2)] by [128, 1]> scale 0.125 where [past + i1 - i2]
        : (...) -> !graph.tensor<[seq, 256] x f16> score {
    ^bb0(%score: f32):
      %b = graph.load 3[i2] : f32
      %biased = arith.addf %score, %b : f32
      graph.yield %biased : f32
    } then {
    ^bb0(%output: f32):
      graph.store %output to 0[64*i0 + 256*i1 + i2] : f32
    }
    ```
  }];
  let arguments = !con(common, (ins
      Sym_DimAttr:$keys, I64Attr:$depth, Graph_MatrixAttr:$q, Graph_MatrixAttr:$k,
      Graph_MatrixAttr:$v, F64Attr:$scale, OptionalAttr<Sym_DimsAttr>:$where,
      OptionalAttr<Graph_PlaceAttr>:$valid, OptionalAttr<Graph_PlaceAttr>:$spans,
      OptionalAttr<Graph_PlaceAttr>:$moderate, UnitAttr:$zero_dead_rows, UnitAttr:$zero_nan_rows,
      OptionalAttr<Graph_SequencesAttr>:$sequences));
  let regions = (region SizedRegion<1>:$bodyRegion, MaxSizedRegion<1>:$scoreRegion);
  let assemblyFormat = head # [{
    `keys` custom<Dim>($keys) `depth` $depth `q` $q `k` $k `v` $v `scale` $scale
    (`where` custom<Dims>($where)^)? (`valid` $valid^)? (`spans` $spans^)?
    (`moderate` $moderate^)? (`zero_dead_rows` $zero_dead_rows^)?
    (`zero_nan_rows` $zero_nan_rows^)? (`sequences` $sequences^)?
  }] # types # "(`score` $scoreRegion^ `then`)? $bodyRegion";
  let extraClassDeclaration = [{
    static constexpr int64_t maxHeadSize = 256;
    /// The limit in 16 bits, which fusion uses only where K and V are one latent tensor.
    static constexpr int64_t maxLatentSize = 512;
    static constexpr int64_t spanQueries = 64;
    static constexpr int64_t moderateFlags = 16;
    /// The numbers of `spans`, in their order.
    enum SpanField { AliveFirst, PlainFirst, PlainEnd, AliveEnd, NearFirst, NearEnd };

    llvm::ArrayRef<Dim> getBatch() { return getDomain().drop_back(2); }
    Dim getQueries() { return getDomain().drop_back().back(); }
    int64_t getValueSize() { return getDomain().back().constantTerm(); }
    llvm::ArrayRef<Dim> getGuards() { return getWhere().value_or(llvm::ArrayRef<Dim>()); }
    /// The element type of Q, K and V: f16, bf16 or f32.
    mlir::Type getFactorType() { return elementTypeOf(getOperand(getQ().getOperand())); }
    /// Null unless the keys and values lie in pages.
    PagesAttr getPages() { return getSequences() ? getSequencesAttr().getPages() : nullptr; }
    /// How many `moderate` flags there are in all.
    Dim countFlags() {
      return getModerate() ? product(shapeOf(getOperand(getModerateAttr().getOperand()))) : 0;
    }
    /// Null if the body does not take it.
    mlir::Value getLogSumExp() {
      return getBody()->getNumArguments() > 1 ? getBody()->getArgument(1) : mlir::Value();
    }
    /// Null if the scores count as they are.
    mlir::Block *getScore() {
      return getScoreRegion().empty() ? nullptr : &getScoreRegion().front();
    }
  }];
}

def Graph_RecurrenceOp : Graph_OpKindOp<"recurrence", Graph_OpKind> {
  let summary = "a loop whose rows need nothing of each other";
  let description = [{
    The domain is `[steps, state...]`, and the steps run in order. The first `carried` operands are
    the states before the first step, and as many results are those after the last. The body loads
    and stores a state only at its own point, and a load sees what the step before has stored.

    If the body has arguments, a state is `[batch..., samples, width]`, and the last operand holds
    weights of `[batch..., gates * width, width]`. Argument `g` at column `j` is the point's row of
    state 0, rounded to the weights' type, times row `g * width + j` of those.

    ```mlir
    %last, %all = graph.recurrence(%first, %x, %w) over [seq, 2, 8] carried 1
        : (...) -> (!graph.tensor<[2, 8] x f32>, !graph.tensor<[seq, 2, 8] x f32>) {
    ^bb0(%sum: f32):
      %input = graph.load 1[16*i0 + 8*i1 + i2] : f32
      %both = arith.addf %sum, %input : f32
      %next = math.tanh %both : f32
      graph.store %next to 0[8*i1 + i2] : f32
      graph.store %next to 1[16*i0 + 8*i1 + i2] : f32
    }
    ```
  }];
  let arguments = !con(common, (ins I32Attr:$carried));
  let assemblyFormat = head # "`carried` $carried" # types # "$bodyRegion";
  let extraClassDeclaration = [{
    static constexpr int64_t maxGates = 4;
    /// As many as the registers of a cluster of blocks can hold, for one entry of the batch.
    static constexpr int64_t maxWeights = 1 << 18;

    Dim getSteps() { return getDomain().front(); }
    llvm::ArrayRef<Dim> getStateShape() { return getDomain().drop_front(); }
    int getGates() { return getBody()->getNumArguments(); }
    unsigned getWeightsNumber() { return getNumOperands() - 1; }
    /// Where each point has its element of a state.
    Dim getStateOffset();
  }];
}

def Graph_FourierOp : Graph_OpKindOp<"fourier", Graph_OpKind> {
  let summary = "the discrete Fourier transform of each row";
  let description = [{
    Operand 0 is `[rows, length, parts]` of f32, with a real part and perhaps an imaginary one. The
    domain is `[rows, 2 * bins]`, and the body takes each part of the spectrum's first bins. Neither
    direction is scaled. The length must be one that `canTransform`.

    ```mlir
    %y = graph.fourier(%x) over [frames, 18] inverse
        : (!graph.tensor<[frames, 16, 1] x f32>) -> !graph.tensor<[frames, 9, 2] x f32> {
    ^bb0(%part: f32):
      graph.store %part to 0[18*i0 + i1] : f32
    }
    ```
  }];
  let arguments = !con(common, (ins UnitAttr:$inverse));
  let assemblyFormat = head # "(`inverse` $inverse^)?" # types # "$bodyRegion";
  let extraClassDeclaration = [{
    /// A row must fit one block's shared memory, and each prime factor one thread's registers.
    static constexpr int64_t maxLength = 4096, maxPrime = 13;
    static bool canTransform(int64_t length);

    int64_t getLength() { return shapeOf(getOperand(0))[1].constantTerm(); }
    int64_t getParts() { return shapeOf(getOperand(0))[2].constantTerm(); }
  }];
}

//===------------------------------------------------------------------------------------------===//
// Ops of scalar bodies
//===------------------------------------------------------------------------------------------===//

def Graph_Scalar : AnyTypeOf<[AnySignlessInteger, AnyFloat]>;

class Graph_BodyOp<string mnemonic, list<Trait> traits = []> : Graph_Op<mnemonic, traits # [
    ParentOneOf<["RowsOp", "MatmulOp", "FusedRegionOp", "GatedOp", "AttentionOp", "RecurrenceOp",
                 "FourierOp"]>]>;

def Graph_IndexOp : Graph_BodyOp<"index", [Pure]> {
  let summary = "the value of an expression over coordinates and symbols";
  let description = [{
    ```mlir
    %position = graph.index [past + i1]
    ```
  }];
  let arguments = (ins Sym_DimAttr:$value);
  let results = (outs I64:$result);
  let assemblyFormat = "` ` `[` custom<Dim>($value) `]` attr-dict";
}

class Graph_AccessOp<string mnemonic, list<Trait> traits>
    : Graph_BodyOp<mnemonic, traits # [AttrSizedOperandSegments]> {
  dag address = (ins I32Attr:$tensor, Sym_DimAttr:$offset, Optional<I64>:$extra,
                     OptionalAttr<Sym_DimsAttr>:$where, Optional<I1>:$mask);
  string syntax = [{
    $tensor `` `[` custom<Dim>($offset) `]` (`plus` $extra^)? (`where` custom<Dims>($where)^)?
    (`if` $mask^)?
  }];
  let extraClassDeclaration = [{
    llvm::ArrayRef<Dim> getGuards() { return getWhere().value_or(llvm::ArrayRef<Dim>()); }
    Address getAddress() {
      return {getTensor(), getOffset(), getExtra(), Dims(getGuards()), getMask()};
    }
    /// The type of the operand or result that is accessed.
    TensorType getTensorType();
  }];
  let hasVerifier = 1;
}

def Graph_LoadOp : Graph_AccessOp<"load", [Pure]> {
  let summary = "reads an element of an operand";
  let description = [{
    Reads operand number `tensor` at element `offset + extra`, and widens to the compute type. If a
    guard after `where` is negative, or the mask after `if` is false, the result is 0 and memory is
    not touched.

    ```mlir
    %high = graph.load 0[64*i0 + i1 + 32] where [-i1 + 31] : f32
    %embedded = graph.load 1[i1] plus %row : f32
    ```
  }];
  let arguments = address;
  let results = (outs Graph_Scalar:$result);
  let builders = [OpBuilder<(ins "::mlir::Type":$type, "const Address &":$address)>];
  let assemblyFormat = syntax # "attr-dict `:` type($result)";
}

def Graph_StoreOp : Graph_AccessOp<"store", [MemoryEffects<[MemWrite]>]> {
  let summary = "writes an element of a result";
  let description = [{
    Rounds to the element type of result number `tensor`, and is addressed as `graph.load` is. A
    store that is row-uniform (see `RowUniformity`) happens once a row, even if the row is empty.

    In an op that is `in_place`, a store may instead be combined with the element that is there. The
    order is not fixed, so sums and products of floats are not allowed.

    In a product, a store with a `moment` sums up what another store of the same value writes. M is
    cut into pieces of `pieceRows` rows, and each column of a piece has one offset. Moment 1 is the
    sum of its elements, and moment 2 the sum of their squared distances from their own mean.

    ```mlir
    graph.store %y to 0[128*i0 + i1] : f32
    graph.store sum %one to 0[0] plus %bin : i32
    graph.store %y to 1[128*floordiv(i0, 64) + i1] moment 2 : f32
    ```
  }];
  let arguments = !con((ins Graph_Scalar:$value), address,
                       (ins OptionalAttr<Graph_ReduceKind>:$combine,
                            DefaultValuedOptionalAttr<I64Attr, "0">:$moment));
  let builders = [OpBuilder<(ins "::mlir::Value":$value, "const Address &":$address)>];
  let assemblyFormat =
      "($combine^)? $value `to`" # syntax # "(`moment` $moment^)? attr-dict `:` type($value)";
}

def Graph_RowReduceOp : Graph_BodyOp<"row_reduce", [Pure, SameOperandsAndResultType]> {
  let summary = "combines a value over the last coordinate";
  let description = [{
    The result is the same all along the row, and later ops of the body may use it. The kinds mean
    what they do for `graph.reduce`. In a product, `every` cuts the row into segments of that
    length, each of which is combined by itself.

    ```mlir
    %largest = graph.row_reduce max %score : f32
    %ofBlock = graph.row_reduce max %size every 32 : f32
    ```
  }];
  let arguments = (ins Graph_ReduceKind:$kind, Graph_Scalar:$value,
                       DefaultValuedOptionalAttr<I64Attr, "0">:$segment);
  let results = (outs Graph_Scalar:$result);
  let assemblyFormat = "$kind $value (`every` $segment^)? attr-dict `:` type($value)";
}

def Graph_RowScanOp
    : Graph_Op<"row_scan", [Pure, SameOperandsAndResultType, HasParent<"RowsOp">]> {
  let summary = "sums a value over the last coordinate, up to and including this point";
  let description = [{
    A body with a scan has no `graph.row_reduce`.

    ```mlir
    %position = graph.row_scan %live : i64
    ```
  }];
  let arguments = (ins Graph_Scalar:$value);
  let results = (outs Graph_Scalar:$result);
  let assemblyFormat = "$value attr-dict `:` type($value)";
}

#endif
