#include "compiler/check/Check.h"

#include "compiler/check/DrawInputs.h"
#include "compiler/check/PrimeCaches.h"
#include "compiler/check/Sensitivity.h"
#include "compiler/import/Import.h"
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

//===----------------------------------------------------------------------===//
// Drawing
//===----------------------------------------------------------------------===//

Checker::Draw Checker::drawBest(const graph::SymbolValues &sizes, uint64_t seed,
                                mlir::func::FuncOp unsized) {
  mlir::func::FuncOp imported = getModel(compilation.imported());
  mlir::func::FuncOp planned = getModel(compilation.fused());
  std::optional<Draw> best;
  double bestWorth = -1;
  std::string firstFault;
  for (const std::optional<trial::Spread> &floats : trial::spreadsToTry) {
    for (Integers integers : {Integers::Usual, Integers::AwayFromZero, Integers::Few,
                              Integers::Least, Integers::Other}) {
      Draw draw{fillInputs(imported, planned, sizes, seed, {floats, integers})};
      if (!floats && integers == Integers::Usual)
        primeCaches(unsized, draw.inputs, seed);
      try {
        draw.outputs = evaluateReference(imported, planned, draw.inputs);
      } catch (const Error &fault) {
        firstFault = firstFault.empty() ? fault.what() : firstFault;
        continue;
      }
      // Score the draw by its least informative output, and break ties by the sum over all.
      double least = 1, sum = 0;
      for (const graph::Array &output : draw.outputs)
        if (output.size() > 0) {
          double substance = trial::substanceOf(output, output.elementType);
          least = std::min(least, substance), sum += substance;
        }
      if (least >= trial::enoughSubstance)
        return draw;
      if (double worth = (least > 0 ? double(draw.outputs.size()) : 0) + sum; worth > bestWorth)
        bestWorth = worth, best = std::move(draw);
      break;
    }
  }
  if (!best)
    refuse("the model faults on all the inputs that were drawn, so give --inputs: {}", firstFault);
  return std::move(*best);
}

std::vector<HostTensor> Checker::drawInputs(uint64_t seed) {
  mlir::func::FuncOp imported = getModel(compilation.imported());
  // Import again without `--dim`, whose ranges may exclude the run that fills the caches.
  mlir::OwningOpRef<mlir::ModuleOp> unsized;
  if (!options.dims.empty() && mayHaveCaches(imported)) {
    mlir::ScopedDiagnosticHandler silence(imported.getContext(), [](mlir::Diagnostic &) {});
    unsized = importModel(path, {}, *imported.getContext());
  }
  mlir::func::FuncOp primer = unsized ? getModel(*unsized) : imported;

  std::vector<graph::SymbolValues> sizes = chooseSizes(imported, model().manifest());
  try {
    drawn = drawBest(sizes.front(), seed, primer);
  } catch (const Error &) {
    if (sizes.back() == sizes.front())
      throw;
    drawn = drawBest(sizes.back(), seed, primer);
  }
  return drawn->inputs;
}

//===----------------------------------------------------------------------===//
// Judging
//===----------------------------------------------------------------------===//

/// The error that quantising causes in a float output, over the elements that were finite before.
static double measureQuantization(graph::Array after, graph::Array before) {
  for (auto [now, then] : llvm::zip_equal(after.elements, before.elements))
    if (!std::isfinite(graph::roundTo(after.elementType, then).real))
      now = then = graph::ofReal(NAN);
  return trial::compare(after, before, {}).error;
}

/// Fails outputs that have no finite elements. With the user's own inputs, some outputs may be
/// meant to be NaN or empty, so one float output with numbers is enough.
static void objectToVacuous(Report &report, bool areDrawn) {
  auto isEmpty = [](const OutputReport &output) { return llvm::is_contained(output.shape, 0); };
  bool showsNothing = llvm::all_of(report.outputs, std::mem_fn(&OutputReport::isVacuous));
  // A shape or a mask beside the floats says nothing of them.
  bool showsFloats = llvm::any_of(report.outputs, [](const OutputReport &output) {
    return isFloat(output.type) && !output.isVacuous;
  });
  for (OutputReport &output : report.outputs) {
    bool mustHaveNumbers = isEmpty(output) ? areDrawn && showsNothing : areDrawn || !showsFloats;
    if (!output.isVacuous || !mustHaveNumbers)
      continue;
    output.objection =
        fmt::format("was not checked: it is {} on {}; give --inputs on which it has numbers",
                    isEmpty(output) ? "empty" : "all NaN or infinite",
                    areDrawn ? "all the inputs that were drawn" : "these inputs");
  }
}

static int bitsOfProducts(const CompileOptions &options) {
  return options.precision.empty() ? INT_MAX : options.precision == "bf16" ? 8 : 11;
}

Report Checker::run(std::span<const HostTensor> inputs) {
  // Above this, the error has over half the energy of the output itself.
  constexpr double mostQuantizationError = 0.7;
  std::vector<HostTensor> outputs = runOnHost(model(), inputs, {.poison = true}).outputs;
  mlir::func::FuncOp planned = getModel(compilation.fused());
  mlir::func::FuncOp reference = getModel(compilation.imported());
  std::vector<runtime::TensorRef> refs = describeTensors(inputs);
  const trial::Budget usual = trial::budgetFor(compilation.fused());
  Report report{
      runtime::Bindings(model().manifest(), device->smCount, refs, std::nullopt).describeSymbols(),
      usual};
  bool areDrawn =
      drawn && std::ranges::equal(inputs, drawn->inputs, [](const auto &a, const auto &b) {
        return a.shape == b.shape && a.bytes == b.bytes;
      });
  Arrays actuals = decodeOutputs(planned, outputs);
  Arrays references = areDrawn ? drawn->outputs : evaluateReference(reference, planned, inputs);
  for (auto [declared, output] : llvm::zip_equal(model().manifest().outputs, outputs))
    report.outputs.push_back({declared.name, output.type, output.shape});
  if (!options.quantize.empty() || !options.precision.empty())
    for (auto [output, actual, original] : llvm::zip_equal(report.outputs, actuals, references))
      if (llvm::StringRef(output.name).contains_insensitive("logit"))
        output.divergence = compareLogits(actual, original);

  if (mlir::ModuleOp quantized = compilation.quantized()) {
    reference = getModel(quantized);
    Arrays originals = std::exchange(references, evaluateReference(reference, planned, inputs));
    for (auto [output, actual, after, before] :
         llvm::zip_equal(report.outputs, actuals, references, originals)) {
      if (!actual.isFloat() || actual.shape != before.shape)
        continue;
      output.quantizationError = measureQuantization(actual, before);
      double moved = measureQuantization(after, before);
      if (moved > mostQuantizationError)
        output.objection = fmt::format("does not survive --quantize {}, which moves it by {:.1e} "
                                       "of its size; take a wider format",
                                       options.quantize, moved);
      // Once a few activations round to other codes than in float64, the next layer rounds many
      // differently. So two correct results can differ by as much as the quantisation error.
      else if (usual.roundsToCodes)
        report.budget.widenTo(moved);
    }
  }

  // Only an output that exceeds the usual budget is worth the time of a further evaluation.
  std::optional<Arrays> coarse;
  std::vector<size_t> excused;
  for (auto [index, output, actual, expected] :
       llvm::enumerate(report.outputs, actuals, references)) {
    output.isVacuous = trial::substanceOf(expected, actual.elementType) == 0;
    output.budget = report.budget;
    output.comparison = trial::compare(actual, expected, usual);
    if (output.comparison.passed)
      continue;
    if (!trial::compare(actual, expected, output.budget).passed) {
      if (!coarse)
        coarse = evaluateCoarsely(reference, planned, inputs, bitsOfProducts(options));
      if (!coarse->empty())
        output.budget = widenFor(output.budget, (*coarse)[index], expected);
    }
    output.comparison = trial::compare(actual, expected, output.budget);
    if (output.comparison.passed)
      excused.push_back(index);
  }
  // A wider budget could hide a wrong kernel, so it holds only if each kernel meets the usual one.
  if (!excused.empty() && hasDivergence(inputs))
    for (size_t index : excused) {
      report.outputs[index].budget = usual;
      report.outputs[index].comparison = trial::compare(actuals[index], references[index], usual);
    }
  objectToVacuous(report, areDrawn);
  return report;
}

//===----------------------------------------------------------------------===//
// Kernel by kernel
//===----------------------------------------------------------------------===//

Checker Checker::keepingAll() const {
  CompileOptions keepAll = options;
  keepAll.reuseWorkspace = false;
  keepAll.notify = nullptr;
  return {path, keepAll, device, edit};
}

bool Checker::hasDivergence(std::span<const HostTensor> inputs) const {
  Checker again = keepingAll();
  return findDivergence(getModel(again.compilation.fused()), again.model(), inputs).has_value();
}

std::string Checker::explainFailure(std::span<const HostTensor> inputs) const {
  if (model().plan().hasControl())
    return "the kernels of a model with loops, or with shapes that depend on data, are not "
           "checked one by one";
  Checker again = keepingAll();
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
