// Compiles the kernels of a fused model. Ops that compute the same thing share their kernels; a
// kernel that spills, or whose wgmma ptxas serialised, gives way to the arbiter's next choice.

#pragma once

#include "compiler/arbiter/Arbiter.h"
#include "compiler/cache/Cache.h"
#include "compiler/pipeline/Compilation.h"
#include "compiler/pipeline/Session.h"

namespace warpsmith {

struct CompiledKernel {
  arbiter::Choice choice;
  std::string name;
  /// Holds the kernel in the tile dialect, with its shared memory allocated.
  mlir::OwningOpRef<mlir::ModuleOp> module;
  CompiledPtx code;

  tile::KernelOp op() const { return *module.get().getOps<tile::KernelOp>().begin(); }
  const runtime::KernelResources &resources() const { return code.assembly.report.at(name); }
};

/// The kernels, one a bucket, of some ops that compute the same thing on one target.
struct KernelFamily {
  std::string name;
  std::unique_ptr<arbiter::Arbiter> arbiter;
  std::vector<CompiledKernel> kernels;
};

struct TargetKernels {
  const Target *target;
  std::vector<KernelFamily> families;
  /// By the op's place in the model.
  std::vector<size_t> familyOfOp;
};

class KernelCompiler {
public:
  KernelCompiler(Session &session, const CompileOptions &options);

  std::vector<TargetKernels> compile(mlir::func::FuncOp model);
  /// For the stages from `Tile` on.
  std::string print(const CompiledKernel &kernel, Stage stage);

  const ptxas::Toolkit toolkit;

private:
  TargetKernels arbitrate(mlir::func::FuncOp model, const Target &target);
  void compileAll(llvm::ArrayRef<KernelFamily *> families);
  void compile(const KernelFamily &family, CompiledKernel &kernel);

  Session &session;
  const CompileOptions &options;
  llvm::SmallVector<arbiter::Force> forces;
  Cache cache;
};

} // namespace warpsmith
