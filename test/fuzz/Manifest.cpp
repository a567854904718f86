// The input is a manifest, or else a weights file.

#include "compiler/bundle/SkimManifest.h"
#include "runtime/Bindings.h"
#include "runtime/Placement.h"
#include "runtime/Safetensors.h"
#include "test/fuzz/Fuzzer.h"

using namespace warpsmith;
using namespace warpsmith::runtime;

/// Does what a run does before it calls the driver, with every dynamic extent at 3.
static void prepareRun(const Manifest &manifest) {
  std::vector<std::vector<int64_t>> shapes;
  std::vector<TensorRef> inputs;
  for (const Tensor &input : manifest.inputs) {
    std::vector<int64_t> &shape = shapes.emplace_back();
    for (ExprId extent : input.shape)
      shape.push_back(manifest.exprs.constantValue(extent).value_or(3));
    inputs.push_back({.type = input.type, .shape = shape});
  }
  Bindings bindings(manifest, /*smCount=*/4, inputs, std::nullopt);
  for (const Tensor &output : manifest.outputs)
    bindings.shapeOf(output);
  for (const TargetPlan &plan : manifest.targets) {
    Placement placement(manifest, inputs, {}, bindings[plan.workspaceBytes]);
    for (const Operation &operation : plan.operations)
      bindings.chooseVariant(operation);
  }
}

static void checkSkimming(const Manifest &manifest, std::string_view text) {
  bundle::KernelsByTarget names;
  std::set<std::string> targets;
  for (const TargetPlan &plan : manifest.targets) {
    targets.insert(plan.target);
    std::set<std::string> &own = names[plan.target];
    for (const Kernel &kernel : plan.kernels)
      own.insert(kernel.name);
  }
  fuzz::expect(bundle::skimKernelNames(text, targets) == names,
               "skimming finds the kernels that parsing does");
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  fuzz::allowingRefusal(data, size, [](std::string_view file) {
    Weight weight{.name = "gain", .type = ElementType::F32, .shape = {1}};
    findWeights(std::as_bytes(std::span(file)), {&weight, 1});
  });
  return fuzz::allowingRefusal(data, size, [](std::string_view text) {
    bundle::skimKernelNames(text, {"sm_90a"});
    Manifest manifest = parseManifest(text);
    std::string printed = printManifest(manifest);
    fuzz::expect(printManifest(parseManifest(printed)) == printed,
                 "a manifest reads back the same");
    checkSkimming(manifest, printed);
    fuzz::expect(isManifest(printed), "a manifest is known for one");
    prepareRun(manifest);
  });
}
