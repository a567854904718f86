#include "compiler/arbiter/Arbiter.h"
#include "compiler/arbiter/KernelNames.h"
#include "compiler/arbiter/Passes.h"

#include <fmt/format.h>

using namespace mlir;

namespace warpsmith::arbiter {
#define GEN_PASS_DEF_SCHEDULE
#include "compiler/arbiter/Passes.h.inc"

static void remarkOnCandidates(const Arbiter &arbiter) {
  InFlightDiagnostic remark = emitRemark(arbiter.problem.op.getLoc(), "candidates:");
  for (const auto &[seconds, contender] : arbiter.rank())
    if (contender->isRunning())
      remark << fmt::format("\n  {:.2f} us {}", seconds * 1e6, contender->candidate.name);
}

namespace {
struct SchedulePass : impl::ScheduleBase<SchedulePass> {
  using ScheduleBase::ScheduleBase;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    const Target *chip = findTarget(target);
    if (!chip) {
      module.emitError("unknown target '") << target << "'";
      return signalPassFailure();
    }
    SmallVector<Force> forces(force.begin(), force.end());
    KernelNames names;
    for (auto model : llvm::make_early_inc_range(module.getOps<func::FuncOp>())) {
      if (failed(checkRequests(forces, {}, model)))
        return signalPassFailure();
      for (auto op : model.getOps<graph::OpKind>()) {
        Arbiter arbiter(op, *chip, defaultCard(*chip));
        if (failed(arbiter.gather(forces)))
          return signalPassFailure();
        if (rank)
          remarkOnCandidates(arbiter);
        std::string name = names.claim(op);
        SmallVector<Choice> choices = arbiter.choose();
        for (auto [bucket, choice] : llvm::enumerate(choices))
          arbiter.build(choice, module, KernelNames::ofBucket(name, bucket, choices.size()));
      }
      model.erase();
    }
  }
};
} // namespace

} // namespace warpsmith::arbiter
