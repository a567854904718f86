// Fusion preserves meaning: random models give the same numbers before and after.

#include "dialects/graph/Model.h"
#include "dialects/graph/Storage.h"
#include "passes/graph/Passes.h"
#include "test/unit/passes/RandomModel.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Support/DebugStringHelper.h"

#include <gtest/gtest.h>

using namespace mlir;

namespace warpsmith::graph {
namespace {

void expectSameOutputs(func::FuncOp original, func::FuncOp fused, const SymbolValues &symbols) {
  SmallVector<Array> inputs;
  for (BlockArgument argument : original.getArguments())
    inputs.push_back(createRandomArray(typeOf(argument), symbols, argument.getArgNumber()));
  auto expected = evaluateModel(original, inputs), actual = evaluateModel(fused, inputs);
  ASSERT_TRUE(succeeded(expected) && succeeded(actual));
  for (auto [want, got] : llvm::zip_equal(*expected, *actual)) {
    ASSERT_EQ(want.shape, got.shape);
    for (auto [a, b] : llvm::zip(want.elements, got.elements))
      ASSERT_NEAR(a.real, b.real, 1e-6 * (1 + std::abs(a.real)));
  }
}

void expectNoZeroDivisors(OpKind op, const SymbolValues &symbols) {
  if (llvm::is_contained(evaluateShape(op.getDomain(), symbols), 0))
    return;
  for (Operation &inner : *op.getBody())
    for (const Dim &expression : getExpressions(&inner))
      expression.walk([&](const Atom &atom) {
        if (atom.kind == Atom::Kind::FloorDiv)
          EXPECT_NE(evaluateShape(atom.rhs, symbols)[0], 0) << expression.str();
      });
}

/// Replays the launches, and checks that no operand's memory has been written since it was made.
void expectSoundWorkspace(func::FuncOp model, const SymbolValues &symbols) {
  auto valueOf = [&](const Dim &dim) { return evaluateShape(dim, symbols)[0]; };
  std::vector<Value> owners(valueOf(getWorkspaceSize(model)) / 4);
  auto wordsOf = [&](Value tensor) {
    Storage storage = getStorage(tensor);
    if (storage.kind != Storage::Kind::Workspace)
      return MutableArrayRef<Value>();
    return MutableArrayRef(owners).slice(valueOf(storage.offset) / 4,
                                         valueOf(typeOf(tensor).getNumElements()));
  };
  for (OpKind op : model.getOps<OpKind>()) {
    for (Value result : op->getResults())
      llvm::fill(wordsOf(result), result);
    for (Value tensor : llvm::concat<Value>(op->getOperands(), op->getResults()))
      if (tensor != op.getTiedOperand(0))
        EXPECT_EQ(llvm::count(wordsOf(tensor), tensor), std::ssize(wordsOf(tensor)));
  }
}

void checkModel(MLIRContext &context, unsigned seed) {
  bool isStatic = seed % 3 == 0, isEager = seed % 2 == 0;
  OwningOpRef<ModuleOp> original = createRandomModel(context, seed, isStatic);
  ASSERT_TRUE(succeeded(verify(*original)));
  OwningOpRef<ModuleOp> fused = original->clone();
  PassManager manager(&context);
  OpPassManager &passes = manager.nest<func::FuncOp>();
  FusionOptions options;
  options.prologues = isEager;
  options.rowEpilogues = isEager;
  buildFusionPipeline(passes, options);
  passes.addPass(createPackWeights());
  passes.addPass(createPlanMemory());
  EXPECT_TRUE(succeeded(manager.run(*fused)));

  func::FuncOp model = getModel(*fused);
  for (auto [a, b] : {std::pair(4, 3), {1, 2}, {0, 1}, {3, 0}}) {
    SymbolValues symbols{{"a", a}, {"b", b}};
    expectSameOutputs(getModel(*original), model, symbols);
    expectSoundWorkspace(model, symbols);
    for (OpKind op : model.getOps<OpKind>())
      expectNoZeroDivisors(op, symbols);
    ASSERT_FALSE(testing::Test::HasFailure())
        << "seed " << seed << ", a = " << a << ", b = " << b << "\n"
        << debugString(*original->getOperation()) << debugString(*fused->getOperation());
    if (isStatic)
      break;
  }
}

/// `--gtest_random_seed=N` tries other models.
TEST(Fusion, PreservesMeaning) {
  constexpr unsigned count = 400;
  MLIRContext context(MLIRContext::Threading::DISABLED);
  context.loadDialect<GraphDialect>();
  unsigned first = GTEST_FLAG_GET(random_seed) * count;
  for (unsigned seed = first; seed < first + count && !HasFailure(); ++seed)
    checkModel(context, seed);
}

} // namespace
} // namespace warpsmith::graph
