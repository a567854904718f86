// Compiles the kernels of a fused model. Ops that compute the same thing share their kernels. A
// kernel that cannot be built, that spills, or whose wgmma ptxas serialised, is replaced by the
// arbiter's next choice.

#pragma once

#include "compiler/cache/Cache.h"
#include "compiler/pipeline/Guidance.h"
#include "compiler/trial/Rig.h"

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

/// The kernels, one for each bucket, that a set of equal ops share on one target.
struct KernelFamily {
  std::string name;
  std::unique_ptr<arbiter::Arbiter> arbiter;
  std::vector<CompiledKernel> kernels;
};

/// The kernel's manifest entry, without its explanation.
runtime::Kernel describe(const KernelFamily &family, const CompiledKernel &kernel);
trial::Entrant entrantOf(const KernelFamily &family, const CompiledKernel &kernel);
/// "spilled: 24 bytes" or the like. Empty if ptxas found no fault with it.
std::string flawOf(const CompiledKernel &kernel);

/// What a schedule's kernel goes through before it is cached and lowered.
void addAllocationPasses(mlir::OpPassManager &passes);

struct TargetKernels {
  const Target *target;
  std::vector<KernelFamily> families;
  /// The index of each op's family, in model order.
  std::vector<size_t> familyOfOp;
};

class KernelCompiler {
public:
  KernelCompiler(Session &session, const CompileOptions &options);

  /// `later` has hand-written kernels yet to be entered. Ops that they tell apart share no family.
  std::vector<TargetKernels> compile(mlir::func::FuncOp model,
                                     llvm::ArrayRef<arbiter::CustomKernel> later = {});
  /// Fills in a kernel that has its name and its contender. Several threads may call this.
  void compile(const KernelFamily &family, CompiledKernel &kernel);
  /// For the stages from `Tile` on.
  std::string print(const CompiledKernel &kernel, Stage stage);

  const ptxas::Toolkit toolkit;

private:
  TargetKernels arbitrate(mlir::func::FuncOp model, const Target &target,
                          llvm::ArrayRef<arbiter::CustomKernel> later);
  llvm::SmallVector<KernelFamily *> compileChoices(llvm::ArrayRef<KernelFamily *> families);
  void warnOfWeakKernels(const KernelFamily &family) const;

  Session &session;
  const CompileOptions &options;
  Guidance guidance;
  Cache cache;
};

} // namespace warpsmith
