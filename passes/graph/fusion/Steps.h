// The steps of `--graph-fuse`, in the order in which they run. Those for caches are in
// GrowCaches.h, and the first, which `--quantize` needs too, is in MergeSiblings.h.

#pragma once

#include "dialects/graph/OpKinds.h"
#include "passes/graph/fusion/Draft.h"
#include "passes/graph/fusion/Plan.h"

namespace warpsmith::graph {

/// Rewrites what the later steps would need special cases for: empty tensors, trivial reductions,
/// scaled factors, joined gates, and outputs and scatters that need a copy.
void prepareForFusion(mlir::Block &body);

/// Also takes off Q, K and V what the kernel does by itself: scalings, and clearing unused rows.
Attentions findAttentions(mlir::Block &body, const Ranges &ranges);

/// A block reduces whole rows, so a few very long ones would leave most of the card idle. Each
/// such reduction becomes two: of the pieces of its rows, and then of their results.
void splitLongReductions(mlir::Block &body, const Ranges &ranges, const Attentions &attentions);

/// Adds the constants and views that the result names, and changes nothing else.
QuantizedProducts findQuantizedProducts(mlir::Block &body, const Ranges &ranges,
                                        const Attentions &attentions);

/// Forwards: opens a kernel for each anchor, and makes the work that follows it resident there.
void findResidences(FusionPlan &plan, bool rowEpilogues);

/// Backwards: decides what is stored, and finds a kernel for each floating tensor that is.
void chooseBuffers(FusionPlan &plan);

/// Writes the scalar code of a kernel, whose residents are given in program order. The draft has a
/// result for each buffer of each of them, or the one result of a scatter.
Draft emitKernel(const FusionPlan &plan, const Kernel &kernel,
                 llvm::ArrayRef<mlir::Value> residents);

/// Moves the pointwise ops between a projection and an attention into the projection's epilogue.
/// The data of `scratchWeights` is freed once it has been rearranged.
void absorbFeeders(mlir::Block &body, const Ranges &ranges,
                   const llvm::DenseSet<mlir::Attribute> &scratchWeights);

/// Makes one op of the pointwise ones that still store an attention's Q, K and V.
void mergeFeeders(mlir::Block &body, const Ranges &ranges);

/// Makes one `graph.gated` of each two products that share A and meet in an epilogue.
void mergeGatedProducts(mlir::Block &body);

/// Moves pointwise ops whose only user is the left side of a narrow product into its prologue.
void mergePrologues(mlir::Block &body, const Ranges &ranges);

/// Splits coordinates where that removes a division, and merges them where that adds none.
OpKind simplifyDomain(OpKind op, const Ranges &ranges);

/// Moves reductions over short pieces of a quantised product's rows into its epilogue.
void mergeSegments(mlir::Block &body, const Ranges &ranges);

/// Turns the masking in the score region of each attention into guards and spans.
void resolveMasks(mlir::Block &body, const Ranges &ranges);

/// Gives the factors of attentions and of large products a padded copy, where they need one.
void alignFactors(mlir::Block &body, const Ranges &ranges);

/// Last of all: kernels take the length from device memory, and intermediates fit any length.
void moveLengthToDevice(mlir::func::FuncOp model);

} // namespace warpsmith::graph
