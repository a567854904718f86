#include "compiler/check/Check.h"

#include "compiler/check/DrawInputs.h"
#include "compiler/check/Oracle.h"
#include "dialects/graph/Model.h"
#include "runtime/Bindings.h"
#include "support/ScratchFolder.h"

#include <fmt/ranges.h>

#include <cmath>

namespace warpsmith::check {

using graph::getModel;
using runtime::describeTensors;

Checker::Checker(std::filesystem::path file, CompileOptions given,
                 std::shared_ptr<const runtime::Device> chosen, Edit hook)
    : path(std::move(file)), options(std::move(given)), device(std::move(chosen)),
      edit(std::move(hook)), compilation(path, options) {
  bundle::BundleContents contents = compilation.build();
  if (edit)
    edit(contents);
  // Going through files checks the bundle that a user would get.
  ScratchFolder folder;
  bundle::writeBundle(contents, folder.path);
  loaded.emplace(runtime::Bundle(folder.path), device);
}

std::vector<HostTensor> Checker::drawInputs(uint64_t seed) {
  return check::drawInputs(getModel(compilation.imported()), model().manifest(), seed);
}

/// Once a few activations have rounded to other codes than in float64, the next layer rounds many
/// differently. Two right answers may so end up as far apart as quantising moves either.
static Budget widenedForQuantization(Budget budget, const Arrays &quantized,
                                     const Arrays &original) {
  if (budget.roundsToCodes)
    for (auto [after, before] : llvm::zip_equal(quantized, original))
      if (double moved = compare(after, before, budget).error; std::isfinite(moved))
        budget.limit = std::max(budget.limit, moved);
  return budget;
}

Report Checker::run(std::span<const HostTensor> inputs) {
  std::vector<HostTensor> outputs = runOnHost(model(), inputs, {.poison = true}).outputs;
  mlir::func::FuncOp planned = getModel(compilation.fused());
  std::vector<runtime::TensorRef> refs = describeTensors(inputs);
  Report report{
      runtime::Bindings(model().manifest(), device->smCount, refs, std::nullopt).describeSymbols(),
      budgetFor(planned)};
  Arrays actuals = decodeOutputs(planned, outputs);
  Arrays references = evaluateReference(getModel(compilation.imported()), planned, inputs);
  std::optional<Arrays> unquantized;
  if (mlir::ModuleOp quantized = compilation.quantized()) {
    unquantized =
        std::exchange(references, evaluateReference(getModel(quantized), planned, inputs));
    report.budget = widenedForQuantization(report.budget, references, *unquantized);
  }
  for (auto [index, declared, output] : llvm::enumerate(model().manifest().outputs, outputs)) {
    report.outputs.push_back({declared.name, output.type, output.shape,
                              compare(actuals[index], references[index], report.budget)});
    if (unquantized)
      report.outputs.back().quantizationError =
          compare(actuals[index], (*unquantized)[index], report.budget).error;
  }
  return report;
}

std::string Checker::explainFailure(std::span<const HostTensor> inputs) const {
  CompileOptions keepAll = options;
  keepAll.reuseWorkspace = false;
  keepAll.notify = nullptr;
  Checker again(path, keepAll, device, edit);
  if (std::optional<Divergence> found =
          findDivergence(getModel(again.compilation.fused()), again.model(), inputs))
    return fmt::format("the first kernel to diverge is {}, for {}; in its result {}, {}",
                       found->kernels,
                       found->operation->sourceNodes.empty()
                           ? found->operation->name
                           : fmt::format("{}", fmt::join(found->operation->sourceNodes, ", ")),
                       found->result, found->comparison.describe());

  auto passes = [](const OutputReport &output) { return output.comparison.passed; };
  if (llvm::all_of(again.run(inputs).outputs, passes))
    return "no kernel diverges, and the outputs are right when no memory is reused: the memory "
           "plan is at fault, or a race";
  return "no kernel diverges on its own operands: the model overflows or amplifies rounding in "
         "this precision, or a pass changed its meaning";
}

} // namespace warpsmith::check
