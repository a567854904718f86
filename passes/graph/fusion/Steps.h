// The steps of `--graph-fuse` that follow planning, in the order in which they run.

#pragma once

#include "dialects/graph/OpKinds.h"
#include "passes/graph/fusion/Draft.h"
#include "passes/graph/fusion/Plan.h"

namespace warpsmith::graph {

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

void eraseUnusedOps(mlir::Block &block);

/// Whether the op is not null, and each of its points works alone.
bool isPointwise(RowsOp op);

/// To the loads and stores of a scalar body, or only to those that are `wanted`.
void addGuards(mlir::Block &block, llvm::ArrayRef<Dim> guards,
               llvm::function_ref<bool(mlir::Operation *)> wanted = {});

} // namespace warpsmith::graph
