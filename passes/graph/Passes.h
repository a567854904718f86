// The passes on the graph dialect, and the pipeline that fuses a model.

#pragma once

#include "dialects/symbolic/Ranges.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Pass/Pass.h"
#include "mlir/Pass/PassManager.h"

namespace warpsmith::graph {

enum class Precision : uint8_t { F16, BF16, TF32 };

/// A pass on one block of primitives and op-kinds. It refuses any other function, and fails if its
/// rewrite makes an offset overflow.
class FusionPass : public mlir::OperationPass<mlir::func::FuncOp> {
protected:
  using OperationPass::OperationPass;

  void runOnOperation() final;
  virtual void rewrite(mlir::Block &body, const Ranges &ranges) = 0;
};

#define GEN_PASS_DECL
#include "passes/graph/Passes.h.inc"

struct FusionOptions : mlir::PassPipelineOptions<FusionOptions> {
  using Help = llvm::cl::desc;

  Option<bool> attention{*this, "attention", Help("Recognise attention"), llvm::cl::init(true)};
  Option<bool> prologues{*this, "prologues", Help("Merge prologues"), llvm::cl::init(true)};
  Option<bool> rowEpilogues{*this, "row-epilogues", Help("Reduce rows inside narrow products"),
                            llvm::cl::init(true)};
  Option<bool> caches{*this, "caches", Help("Let caches grow in their inputs' buffers")};
  Option<bool> deviceLength{*this, "device-length", Help("Keep their length in device memory")};
  Option<int64_t> pageSize{*this, "page-size", Help("Keep them in pages of this size")};
};

/// `--graph-tidy-convolutions`, for a simplified model. It leaves the filters as they are stored.
void buildConvolutionPipeline(mlir::OpPassManager &passes);

/// `--graph-fuse`. The pass manager must be on functions, or nest them implicitly.
void buildFusionPipeline(mlir::OpPassManager &passes, const FusionOptions &options);

void registerGraphPasses();

/// Whether `--graph-set-precision` would find a product to make faster in a simplified model.
bool hasF32Products(mlir::func::FuncOp model);

} // namespace warpsmith::graph
