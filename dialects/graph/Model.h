// A model is a module with one function. These read and write what its attributes say:
//
//   func.func @model(%ids: !graph.tensor<[seq] x i64> {graph.name = "input_ids"})
//       -> (!graph.tensor<[seq, 128] x f16> {graph.name = "hidden"})
//       attributes {graph.ranges = {seq = array<i64: 0, 512>},
//                   graph.requires = [#graph.require<...>], graph.tf32}

#pragma once

#include "dialects/graph/GraphOps.h"
#include "dialects/symbolic/Ranges.h"

namespace warpsmith::graph {

inline constexpr llvm::StringLiteral nameAttr = "graph.name";
inline constexpr llvm::StringLiteral rangesAttr = "graph.ranges";
inline constexpr llvm::StringLiteral requiresAttr = "graph.requires";
/// The names of the source's inputs whose default values were compiled in.
inline constexpr llvm::StringLiteral foldedInputsAttr = "graph.folded_inputs";
inline constexpr llvm::StringLiteral tf32Attr = "graph.tf32";
/// The model was narrowed to 16 bits, and its remaining f32 products are those over its caches.
inline constexpr llvm::StringLiteral tf32CachesAttr = "graph.tf32_caches";
/// The model was narrowed to 16 bits. Lists the locations of the nodes that already had 16 bits.
inline constexpr llvm::StringLiteral narrowedAttr = "graph.narrowed";
/// The memory plan, on the function and on its op-kinds; Storage.h reads it.
inline constexpr llvm::StringLiteral workspaceAttr = "graph.workspace";
inline constexpr llvm::StringLiteral offsetsAttr = "graph.offsets";

/// The module's first function, or null.
mlir::func::FuncOp getModel(mlir::ModuleOp module);

/// Tensors without a name are called "input0", "output0" and so on.
std::string getInputName(mlir::func::FuncOp model, unsigned index);
std::string getOutputName(mlir::func::FuncOp model, unsigned index);

/// The values that each symbol may take, both ends included.
Ranges getRanges(mlir::func::FuncOp model);
void setRanges(mlir::func::FuncOp model, const Ranges &ranges);

/// What must hold at launch, beyond the ranges and the inputs' shapes.
llvm::SmallVector<RequireAttr> getRequirements(mlir::func::FuncOp model);
void setRequirements(mlir::func::FuncOp model, llvm::ArrayRef<RequireAttr> requirements);

/// Rewrites every Dim that the model mentions, in types and in attributes.
void rewriteDims(mlir::func::FuncOp model, llvm::function_ref<Dim(const Dim &)> rewrite);

/// Erases the ops that nothing with an effect depends on, in a model's body or in scalar code.
void eraseDeadOps(mlir::Block &block);

/// Whether f32 products may round their operands to TF32.
inline bool allowsTf32(mlir::func::FuncOp model) { return model->hasAttr(tf32Attr); }
/// The same for one op of a model, which may allow it only over its caches.
bool allowsTf32In(mlir::Operation *op);

} // namespace warpsmith::graph
