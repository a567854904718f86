// `--build-every-candidate` takes each candidate of each op of a fused model through the verifier
// and the allocation of shared memory. A compile builds only the winners, so a schedule's faults in
// the others would show only at the sizes where those win.

#include "compiler/pipeline/Kernels.h"
#include "dialects/graph/Model.h"
#include "tools/warpsmith-opt/ModelPasses.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Pass/Pass.h"

using namespace mlir;

namespace warpsmith {
namespace {

struct BuildEveryCandidate : PassWrapper<BuildEveryCandidate, OperationPass<ModuleOp>> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(BuildEveryCandidate)

  BuildEveryCandidate() = default;
  BuildEveryCandidate(const BuildEveryCandidate &other) : PassWrapper(other) {}
  StringRef getArgument() const final { return "build-every-candidate"; }
  StringRef getDescription() const final { return "Builds and verifies all candidates of all ops"; }
  void getDependentDialects(DialectRegistry &registry) const final { registerDialects(registry); }

  void runOnOperation() final {
    for (const std::string &name : targets) {
      const Target *target = findTarget(name);
      if (!target) {
        getOperation().emitError("unknown target '") << name << "'";
        return signalPassFailure();
      }
      for (auto op : graph::getModel(getOperation()).getOps<graph::OpKind>())
        if (failed(buildAll(op, *target)))
          signalPassFailure();
    }
  }

  LogicalResult buildAll(graph::OpKind op, const Target &target) {
    arbiter::Arbiter arbiter(op, target, defaultCard(target));
    LogicalResult result = arbiter.gather({});
    for (const arbiter::Contender &contender : arbiter.contenders())
      if (failed(build(arbiter, contender)))
        result = emitError(op.getLoc(), contender.candidate.name)
                 << " cannot be built for " << target.name;
    if (succeeded(result))
      emitRemark(op.getLoc(), "built ")
          << arbiter.contenders().size() << " candidates for " << target.name;
    return result;
  }

  LogicalResult build(const arbiter::Arbiter &arbiter, const arbiter::Contender &contender) {
    auto builder = OpBuilder::atBlockEnd(getOperation().getBody());
    OwningOpRef<ModuleOp> module = ModuleOp::create(builder, builder.getUnknownLoc());
    arbiter.build({&contender}, *module, "kernel");
    OpPassManager passes(ModuleOp::getOperationName());
    addAllocationPasses(passes);
    return success(succeeded(verify(*module)) && succeeded(runPipeline(passes, *module)));
  }

  ListOption<std::string> targets{*this, "targets", llvm::cl::desc("The targets")};
};

} // namespace

void registerBuildEveryCandidate() { PassRegistration<BuildEveryCandidate>(); }

} // namespace warpsmith
