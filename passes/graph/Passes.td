// The passes on the graph dialect, in the order in which a compile first runs them.

include "mlir/Pass/PassBase.td"

class FusionPass<string name> : PassBase<name, "::warpsmith::graph::FusionPass">;

def RoundDecisions : Pass<"graph-round-decisions", "::mlir::func::FuncOp"> {
  let summary = "Gives one value to each 16-bit tensor that decides something";
  let description = [{
    Such a tensor is f32 inside a kernel and rounded in memory, so a comparison could see both
    values. This rounds it where it is computed, for all readers. The tensors that it comes from,
    back to the nearest product, are rounded too.
  }];
}

def PadToBounds : Pass<"graph-pad-to-bounds", "::mlir::func::FuncOp"> {
  let summary = "Removes the reads of sizes for which a bound will do";
  let description = [{
    That is so where rows are selected, worked on one by one and scattered back, as in a masked
    assignment. The tensors get as many rows as there can be, and the real number stays on the
    device. Products are left alone, since they would multiply all the added rows.
  }];
}

def Simplify : Pass<"graph-simplify", "::mlir::func::FuncOp"> {
  let summary = "Folds constants and shape arithmetic, and removes what exporters leave behind";
  let description = [{
    One sweep over the ops, so the time is linear. docs/internals/graph-dialect.md lists the
    rewrites. Two things are never done: a mask or an index that is computed from coordinates does
    not become a constant, and a weight is not copied for a mere view of it.
  }];
}

def PackTokens : FusionPass<"graph-pack-tokens"> {
  let summary = "Computes only the real tokens of a padded batch, one sequence after another";
  let description = [{
    It fails if an output may depend on a padded position. docs/guide/packing.md has the rules.
  }];
  let options = [Option<"mask", "mask", "std::string", "", "The input that is 0 at the padding">];
}

def BatchTokens : FusionPass<"graph-batch-tokens"> {
  let summary = "Makes each row of a decoder's batch one token of any sequence";
  let description = [{
    This is the first half of `--paged`. The mask and the positions give way to inputs that describe
    the sequences. Tables that `graph-page-caches` needs become the last results.
  }];
  let options = [Option<"pageSize", "page-size", "int64_t", "16", "The positions of a page">];
}

def SampleTokens : FusionPass<"graph-sample-tokens"> {
  let summary = "Replaces a model's logits by a token that is drawn from each row";
  let options = [Option<"method", "method", "std::string", "", "A method of --sample">];
}

def MoveChannelsLast : FusionPass<"graph-move-channels-last"> {
  let summary = "Moves the transposes around convolutions through other ops, until they cancel";
  let description = "docs/internals/convolution.md says how far they move.";
}

def FoldPadding : FusionPass<"graph-fold-padding"> {
  let summary = "Moves the zeros that are joined to a convolution's input into its windows";
}

def FoldUpsampling : FusionPass<"graph-fold-upsampling"> {
  let summary = "Convolves a small image instead of its enlargement by a whole factor";
  let description = "Each phase of the result has its own filter, of the sums of the given taps.";
}

def FoldChannelScales : FusionPass<"graph-fold-channel-scales"> {
  let summary = "Turns a chain of constant scales and shifts, such as a batch norm, into one of each";
}

def TabulateCodes : FusionPass<"graph-tabulate-codes"> {
  let summary = "Looks up the 8-bit codes that depend only on other such codes";
  let description = [{
    Pointwise work from codes to codes has 256 cases, which are computed now. If it changes no code,
    as when a tensor is quantised again with its own scale, it is removed.
  }];
}

def MultiplyIntegers : FusionPass<"graph-multiply-integers"> {
  let summary = "Multiplies the 8-bit integers behind dequantised factors as they are";
  let description = [{
    Zero points and scales are then applied to the `i32` sums. A product of floats qualifies if its
    right factor is constant, and its sums cannot overflow. Other codes are multiplied as `f16`.
    docs/internals/integers.md has the rest.
  }];
}

def GroupExperts : FusionPass<"graph-group-experts"> {
  let summary = "Sorts the rows that each pick a matrix of their own by that matrix";
  let description = [{
    Their product becomes one with all the matrices side by side, of which each row keeps its own
    columns. Fusion computes only those. docs/internals/experts.md has the rest.
  }];
}

def ArrangeFilters : FusionPass<"graph-arrange-filters"> {
  let summary = "Stores constant filters in the order in which convolutions read them";
}

def Quantize : FusionPass<"graph-quantize"> {
  let summary = "Rounds the factors of products to a quantised format";
  let description = [{
    The rounding is spelled out in primitives, so the model then fuses like one that was exported
    quantised. Remarks give the error. Run `graph-merge-siblings` first, as it cannot join codes.

    Heads and tied embeddings take int8 instead of a 4-bit format. The lookups in an int8 table read
    its codes too, so that the wide table is dropped.
  }];
  let options = [
    Option<"format", "format", "std::string", "", "A format of --quantize">,
    ListOption<"keeps", "keep", "std::string", "The rules of --keep">
  ];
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
    }]>,
    ListOption<"keeps", "keep", "std::string", "The rules of --keep">
  ];
}

// The passes of `--graph-fuse`

def FormRecurrences : Pass<"graph-form-recurrences", "::mlir::ModuleOp"> {
  let summary = "Turns a loop whose rows need nothing of each other into one kernel";
  let description = [{
    Its body may have pointwise work on the states, and one product of a state with weights that
    stay the same. Such are the steps of recurrent layers, and many a `Scan`.
  }];
  let options = [
    Option<"clusters", "clusters", "bool", "true", "Several blocks can share out the weights">
  ];
}

def SplitGates : Pass<"graph-split-gates", "::mlir::ModuleOp"> {
  let summary = "Makes a step of a recurrent layer with few samples fuse into one kernel";
  let description = "For the loops that stay, each gate's part of the product becomes a reduction.";
}

def FoldSinks : FusionPass<"graph-fold-sinks"> {
  let summary = "Turns a softmax with a sink into a plain one, and a factor on the output";
  let description = "The factor is `sigmoid(logsumexp - sink)`, which joins an attention's body.";
}

def AbsorbLatents : FusionPass<"graph-absorb-latents"> {
  let summary = "Lets a few queries attend to a latent tensor, not to the K and V that it expands to";
  let description = "The expansion's weights move to the queries and to the output.";
}

def MergeSiblings : FusionPass<"graph-merge-siblings"> {
  let summary = "Joins the projections of one tensor, such as Q, K and V, into one sliced product";
  let description = "Their weights must be constants, and only views may follow their biases.";
  let options = [Option<"scratch", "scratch", "bool", "false", "Mark the weights graph.scratch">];
}

def OrderScatters : FusionPass<"graph-order-scatters"> {
  let summary = "Makes scatters that add or multiply floats independent of their updates' order";
  let description = [{
    They become scatters that add integers, in fixed point. Those can use atomics, and still give
    the same bits on every run.
  }];
}

def SumDepthwiseTaps : FusionPass<"graph-sum-depthwise-taps"> {
  let summary = "Turns a convolution whose filters each read one channel into a sum over its taps";
  let description = "Constant weights are stored again, with those of one tap side by side.";
}

def ShapeWindows : FusionPass<"graph-shape-windows"> {
  let summary = "Gives the windows of convolutions the shapes that tiles are fetched in";
  let description = [{
    Narrow groups are packed side by side, the taps of a thin input along its last axis become one
    run, and each tap is padded to whole panels. The weights get zeros to match.
  }];
}

def Prepare : FusionPass<"graph-prepare"> {
  let summary = "Rewrites the primitives that would be special cases for the planner";
  let description = [{
    These are empty tensors, trivial products and reductions, scaled factors, wide concats, gated
    pairs in one matrix, and outputs and scatters that need a copy.
  }];
}

def WidenCaches : FusionPass<"graph-widen-caches"> {
  let summary = "Finds key/value caches, and lets them grow in the caller's buffers";
  let description = "Their inputs get spare positions, and their outputs are marked `graph.grows`.";
  let options = [Option<"deviceLength", "device-length", "bool", "false", "Give all one capacity">];
}

def SumSmallProducts : FusionPass<"graph-sum-small-products"> {
  let summary = "Turns large batches of tiny products into reductions";
  let description = "Each would use a corner of a tensor core's tile, and a block of its own.";
  let options = [Option<"attention", "attention", "bool", "true", "Recognise attention">];
}

def FormKernels : FusionPass<"graph-form-kernels"> {
  let summary = "Groups primitives into op-kinds";
  let description = [{
    Afterwards the function holds only constants and op-kinds, and each of its results is a distinct
    result of an op-kind. docs/internals/fusion.md says what fuses, and why.
  }];
  let options = [
    Option<"attention", "attention", "bool", "true", "Recognise attention">,
    Option<"rowEpilogues", "row-epilogues", "bool", "true", "Reduce rows inside narrow products">
  ];
}

def AbsorbAttentionInputs : FusionPass<"graph-absorb-attention-inputs"> {
  let summary = "Moves rotary embeddings and cache appends into the projection's epilogue";
  let description = [{
    The projection then stores only the new positions of a cache, which is enough for one that grows
    in place. `graph.scratch` weights are freed once they are rearranged, and the marks go.
  }];
}

def SkipCachedPositions : FusionPass<"graph-skip-cached-positions"> {
  let summary = "Makes the rows ops that fill caches skip the old positions";
  let description = "They skip them only in a run whose caches grow in place.";
}

def MergeAttentionInputs : FusionPass<"graph-merge-attention-inputs"> {
  let summary = "Merges the pointwise ops that store an attention's Q, K and V";
  let description = "Its domain covers all of theirs, and guards confine each part.";
}

def MergeGated : FusionPass<"graph-merge-gated"> {
  let summary = "Merges two products of one left factor into a graph.gated";
  let description = "Only the epilogue of the second may read the results of the first.";
}

def MergePrologues : FusionPass<"graph-merge-prologues"> {
  let summary = "Moves the pointwise op that makes a product's left factor into its prologue";
  let description = "One tile must span N, since every tile along N would repeat the work.";
}

def FindSequences : FusionPass<"graph-find-sequences"> {
  let summary = "Turns the mask that keeps packed sequences apart into an attention's `sequences`";
}

def PageCaches : FusionPass<"graph-page-caches"> {
  let summary = "Keeps the caches in pools of pages, after `graph-batch-tokens`";
  let description = "Stores go to each token's page, and attentions read through the page table.";
  let options = [Option<"pageSize", "page-size", "int64_t", "16", "The positions of a page">];
}

def SimplifyDomains : FusionPass<"graph-simplify-domains"> {
  let summary = "Chooses the coordinates of each op-kind";
  let description = "Splits one if that removes a division, and merges two if that adds none.";
}

def MergeSegments : FusionPass<"graph-merge-segments"> {
  let summary = "Moves reductions over short pieces of a quantised product's rows into it";
  let description = "A product then quantises its own result in blocks, or normalises each head.";
}

def SplitImageSums : FusionPass<"graph-split-image-sums"> {
  let summary = "Takes the statistics of channels-last images from sums over pieces of their pixels";
  let description = [{
    The product that makes the images stores those sums if it can. A large group norm then becomes
    a small op that combines them, and a pointwise one. A small one stays whole.
  }];
}

def ResolveMasks : FusionPass<"graph-resolve-masks"> {
  let summary = "Finds the keys that an attention can skip";
  let description = "A mask computed from coordinates becomes guards, and any other spans.";
  let options = [Option<"trustsFills", "trust-fills", "bool", "false",
                        "Let a large finite fill make a guard, if it spares the last key">];
}

def BatchProducts : FusionPass<"graph-batch-products"> {
  let summary = "Makes one batch of the equal small products that many layers start from one tensor";
  let description = "Their weights are stacked, and each layer keeps a result of its own.";
}

def AlignFactors : FusionPass<"graph-align-factors"> {
  let summary = "Gives the unaligned factors of attentions and large products a padded copy";
  let description = "Fast loads need each line of a matrix to start on 16 bytes.";
}

def ChainProducts : FusionPass<"graph-chain-products"> {
  let summary = "Joins a 1x1 convolution to the product that makes its input";
  let description = "The tensor between them then stays in registers.";
}

def CopyPasts : FusionPass<"graph-copy-pasts"> {
  let summary = "Copies the old positions of the caches that products append to";
  let description = "The copies have an empty domain in a run whose caches grow in place.";
}

def UpdateInPlace : FusionPass<"graph-update-in-place"> {
  let summary = "Lets an output that is an input with scattered updates share the input's buffer";
  let description = "The copy of the input has an empty domain in a run in which they do.";
}

def JoinInPlace : FusionPass<"graph-join-in-place"> {
  let summary = "Makes the producers of a concat's parts store them where they belong";
  let description = "Each appends to the result of the one before, so that they share memory.";
}

def FoldNorms : FusionPass<"graph-fold-norms"> {
  let summary = "Folds RMS norms and layer norms into the products on both sides of them";
  let description = [{
    The product before a norm also stores sums of segments of its rows. Those after it add them up,
    multiply the norm's input, and scale their accumulators.
  }];
}

def MoveLengthToDevice : FusionPass<"graph-move-length-to-device"> {
  let summary = "Makes kernels read the caches' length from device memory";
  let description = "The length becomes the last input, and intermediate tensors fit any length.";
}

// The passes between fusion and the schedules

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

def PlanMemory : FusionPass<"graph-plan-memory"> {
  let summary = "Places intermediate tensors in the workspace";
  let description = [{
    Gives op-kinds `graph.offsets`, in bytes for each result (-1 for one that lives in an output),
    and the function `graph.workspace`, its size.
  }];
  let options = [
    Option<"reuse", "reuse", "bool", "true", "Let tensors whose lifetimes are apart share memory">
  ];
}
