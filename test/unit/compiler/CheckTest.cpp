#include "compiler/check/Check.h"

#include <gtest/gtest.h>

#include <set>

using namespace warpsmith;
using namespace warpsmith::runtime;
using check::Checker;
using testing::IsSubstring;

static Checker checkerFor(const std::string &model, std::vector<std::string> dims,
                          Checker::Edit edit = {}) {
  return {INPUTS "/" + model,
          {.targets = {&parseTarget("sm_80")}, .dims = std::move(dims)},
          Device::open("sim:sm_80", "", warpsmithOpenSimulator),
          std::move(edit)};
}

static Launch &launchOf(bundle::BundleContents &contents, size_t operation) {
  return std::get<Launch>(
      contents.manifest.targets[0].operations[operation].variants[0].steps.back());
}

/// Checks the two-layer model with a planted bug, which must fail, and gives the explanation.
static std::string explain(Checker::Edit edit) {
  Checker checker = checkerFor("two-layers.mlir", {"seq=32"}, std::move(edit));
  std::vector<HostTensor> inputs = checker.drawInputs(0);
  EXPECT_FALSE(checker.run(inputs).outputs[0].comparison.passed);
  return checker.explainFailure(inputs);
}

/// Makes an operation read `x` where it should read `w`.
static Checker::Edit readWrongInput(size_t operation) {
  return [operation](bundle::BundleContents &contents) {
    for (Argument &argument : launchOf(contents, operation).arguments)
      if (auto *pointer = std::get_if<Pointer>(&argument);
          pointer && pointer->buffer == BufferKind::Input)
        pointer->index = 0;
  };
}

TEST(Check, NamesTheFirstKernelThatDiverges) {
  EXPECT_PRED_FORMAT2(IsSubstring, ", for first; in its result 0, element [",
                      explain(readWrongInput(0)));
  EXPECT_PRED_FORMAT2(IsSubstring, ", for second; in its result 0, element [",
                      explain(readWrongInput(1)));
}

TEST(Check, SeesElementsThatAreNeverStored) {
  std::string explanation = explain(
      [](bundle::BundleContents &contents) { launchOf(contents, 1).grid[0] = ExprId::Zero; });
  EXPECT_PRED_FORMAT2(IsSubstring, "element [0, 0] is nan", explanation);
  EXPECT_PRED_FORMAT2(IsSubstring, "1024 past the limit", explanation);
}

TEST(Check, NamesAKernelWithTwoPhasesOnce) {
  Checker checker(
      INPUTS "/decode.mlir",
      {.targets = {&parseTarget("sm_90a")}, .forces = {"flash-16x64-phased"}},
      Device::open("sim:sm_90a", "", warpsmithOpenSimulator),
      [](bundle::BundleContents &contents) { launchOf(contents, 0).grid[0] = ExprId::Zero; });
  std::string explanation = checker.explainFailure(checker.drawInputs(0));
  EXPECT_PRED_FORMAT2(IsSubstring, "-phased", explanation);
  EXPECT_PRED_FORMAT2(testing::IsNotSubstring, " then ", explanation);
}

TEST(Check, AWiderBudgetHidesNoWrongKernel) {
  auto passes = [](Checker::Edit edit) {
    Checker checker = checkerFor("cancelling.mlir", {}, std::move(edit));
    // With `v` in the place of `w`, a product is 1% too large.
    std::vector<HostTensor> inputs = checker.drawInputs(0);
    for (int64_t i = 0; i < inputs[1].size(); ++i)
      inputs[2].set(i, inputs[1].get(i) * 1.01);
    check::OutputReport output = checker.run(inputs).outputs[0];
    EXPECT_GT(output.comparison.error, 5e-3);
    EXPECT_LT(output.comparison.error, 2e-2);
    return output.passed();
  };
  EXPECT_TRUE(passes({}));
  EXPECT_FALSE(passes([](bundle::BundleContents &contents) {
    for (Argument &argument : launchOf(contents, 1).arguments)
      if (auto *pointer = std::get_if<Pointer>(&argument);
          pointer && pointer->buffer == BufferKind::Input)
        pointer->index = 2;
  }));
}

TEST(Check, FillsCachesAsTheModelWould) {
  // This model appends only positive values.
  for (const auto &dims : {std::vector<std::string>{}, {"past=9", "seq=1"}}) {
    HostTensor past = checkerFor("cache.mlir", dims).drawInputs(0)[0];
    ASSERT_GT(past.size(), 0);
    for (int64_t i = 0; i < past.size(); ++i)
      ASSERT_GT(past.get(i), 0) << i;
  }
}

TEST(Check, DrawsIdsWithinTheirTableAndPaddedMasks) {
  std::vector<HostTensor> inputs = checkerFor("embedding.mlir", {"seq=200"}).drawInputs(0);
  const HostTensor &ids = inputs[1], &mask = inputs[2];
  ASSERT_EQ(formatShape(ids.shape), "[2, 200]");
  std::set<double> seen;
  std::string bits;
  for (int64_t i = 0; i < ids.size(); ++i) {
    seen.insert(ids.get(i));
    bits += mask.get(i) != 0 ? '1' : '0';
  }
  EXPECT_EQ(*seen.begin(), 0);
  EXPECT_EQ(*seen.rbegin(), 19);
  EXPECT_GT(bits.find('0'), 200u);
  EXPECT_EQ(bits.find('0'), bits.rfind('1') + 1);
}
