#include "compiler/retarget/Contrast.h"

#include "compiler/retarget/Graph.h"
#include "compiler/retarget/Original.h"
#include "compiler/trial/Comparison.h"
#include "runtime/HostRun.h"
#include "runtime/Profile.h"
#include "runtime/Timing.h"

#include <random>

namespace warpsmith::retarget {

using description::Invocation;
using description::Role;
using description::Tensor;

static std::vector<HostTensor> drawInputs(const Invocation &invocation, double deviation) {
  std::mt19937_64 random; // NOLINT(*-random-generator-seed): a run must be repeatable
  std::normal_distribution<double> normal(0, deviation);
  std::vector<HostTensor> inputs;
  for (const Tensor &tensor : invocation.tensors) {
    if (tensor.role != Role::Input)
      continue;
    HostTensor &input = inputs.emplace_back(tensor.type, tensor.shape);
    for (int64_t index = 0; index < tensor.size(); ++index)
      input.set(index, normal(random));
  }
  return inputs;
}

/// As `runtime::profile` times a run.
static double time(const Original &original, const runtime::Device &device) {
  runtime::TimedLoop loop(device, 1, [&](int, CUstream stream) { original.launch(stream); });
  std::vector<double> samples(51);
  std::ranges::generate(samples, [&] { return loop.replay(); });
  return runtime::median(samples);
}

Contrast contrast(const KernelCode &code, const Invocation &invocation, const runtime::Model &model,
                  trial::Budget budget) {
  // The large inputs give scores of several hundred, whose exponentials would overflow f32.
  constexpr std::pair<std::string_view, double> deviations[] = {{"ordinary", 1}, {"large", 8}};
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  auto decode = [&](const HostTensor &tensor) {
    return graph::Array::decode(
        typeOf(tensor.type, &context), tensor.shape,
        {reinterpret_cast<const char *>(tensor.bytes.data()), tensor.bytes.size()});
  };

  Original original(code, invocation, model.device());
  Contrast result;
  for (auto [size, deviation] : deviations) {
    std::vector<HostTensor> inputs = drawInputs(invocation, deviation);
    std::vector<HostTensor> expected = original.run(inputs);
    std::vector<HostTensor> actual = runOnHost(model, inputs, {.poison = true}).outputs;
    for (auto [output, got, wanted] : llvm::zip_equal(model.manifest().outputs, actual, expected)) {
      trial::Comparison comparison = trial::compare(decode(got), decode(wanted), budget);
      if (!comparison.passed)
        refuse("the new kernel for {} differs from the original on {} inputs: in '{}', {}",
               model.plan().target, size, output.name, comparison.describe());
      result.agreements.push_back({output.name, size, comparison.error});
    }
    // A translation is slower than its cubin, and would flatter the new kernel.
    if (!result.times && !original.isTranslated && !model.device().driver.executesPtx)
      result.times = {time(original, model.device()), runtime::profile(model, inputs).seconds};
  }
  return result;
}

} // namespace warpsmith::retarget
