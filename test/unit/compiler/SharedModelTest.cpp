// Threads build kernels from one model at once, so none may write to it. Cloning an op does, for a
// moment: the clone joins the uses of the original's operands.

#include "compiler/arbiter/Arbiter.h"
#include "compiler/pipeline/Compilation.h"
#include "dialects/graph/Model.h"

#include <gtest/gtest.h>

#include <latch>
#include <thread>

using namespace mlir;
using namespace warpsmith;

/// A new use goes to the head of its value's list, so a second thread watches all the heads. It may
/// miss a change, but sees none unless there is one.
static bool touchesUses(Operation *model, function_ref<void()> work) {
  std::vector<std::pair<Value, Value::use_iterator>> heads;
  model->walk([&](Operation *op) {
    for (Value operand : op->getOperands())
      heads.emplace_back(operand, operand.use_begin());
  });
  bool touched = false;
  std::latch watching(1);
  std::jthread watcher([&](const std::stop_token &stop) {
    watching.count_down();
    while (!touched && !stop.stop_requested())
      touched =
          llvm::any_of(heads, [](auto head) { return head.first.use_begin() != head.second; });
  });
  watching.wait();
  work();
  watcher.request_stop();
  watcher.join();
  return touched;
}

TEST(SharedModel, IsOnlyReadWhileItsKernelsAreBuilt) {
  constexpr int rounds = 100;
  for (const char *name : {"sm_80", "sm_90a"}) {
    const Target &target = parseTarget(name);
    Compilation compilation(MODEL, {.targets = {&target}});
    for (auto op : graph::getModel(compilation.fused()).getOps<graph::OpKind>()) {
      arbiter::Arbiter arbiter(op, target, defaultCard(target));
      ASSERT_TRUE(succeeded(arbiter.gather({})));
      arbiter::Choice choice = arbiter.choose().front();
      EXPECT_FALSE(touchesUses(op, [&] {
        for (int round = 0; round < rounds; ++round) {
          OwningOpRef<ModuleOp> kernels = ModuleOp::create(op.getLoc());
          arbiter.build(choice, *kernels, "kernel");
          arbiter::keyOf(arbiter.problem);
        }
      })) << choice.winner->candidate.name;
    }
  }
}
