// Checks one compilation of a model, on one device, against the reference evaluator.

#pragma once

#include "compiler/check/Logits.h"
#include "compiler/check/Oracle.h"
#include "compiler/pipeline/Compilation.h"
#include "runtime/HostRun.h"

namespace warpsmith::check {

struct OutputReport {
  std::string name;
  ElementType type;
  std::vector<int64_t> shape;
  trial::Comparison comparison;
  /// The report's budget, or a wider one if the model amplifies its own rounding errors.
  trial::Budget budget;
  /// Whether the reference has no finite element, so that the comparison shows nothing.
  bool isVacuous = false;
  /// With `--quantize`: the error against the model as it was before that.
  std::optional<double> quantizationError;
  /// With that or `--precision`, for an output that is named as logits.
  std::optional<LogitDivergence> divergence;
  /// A reason to fail other than disagreement with the reference, or empty.
  std::string objection;

  bool passed() const { return comparison.passed && objection.empty(); }
};

struct Report {
  /// "batch=2, seq=37"
  std::string dimensions;
  trial::Budget budget;
  std::vector<OutputReport> outputs;
};

class Checker {
public:
  /// Sees each bundle before it is loaded. Tests plant bugs with it.
  using Edit = std::function<void(bundle::BundleContents &)>;

  /// Compiles the model and loads it.
  Checker(std::filesystem::path path, CompileOptions options,
          std::shared_ptr<const runtime::Device> device, Edit edit = {});

  const runtime::Model &model() const { return *loaded; }
  /// Tries other distributions while the model faults or gives too few finite outputs.
  std::vector<HostTensor> drawInputs(uint64_t seed);

  /// Outputs and workspace start as NaN, so that an element that is never stored fails.
  Report run(std::span<const HostTensor> inputs);

  /// Compiles again, keeping every intermediate tensor, and says which kernel goes wrong first.
  std::string explainFailure(std::span<const HostTensor> inputs) const;

private:
  struct Draw {
    std::vector<HostTensor> inputs;
    /// The outputs of the model as imported.
    Arrays outputs;
  };

  /// Refuses if the model faults on every draw.
  Draw drawBest(const graph::SymbolValues &sizes, uint64_t seed, mlir::func::FuncOp unsized);
  /// The same model with every intermediate tensor kept.
  Checker keepingAll() const;
  bool hasDivergence(std::span<const HostTensor> inputs) const;

  std::filesystem::path path;
  CompileOptions options;
  std::shared_ptr<const runtime::Device> device;
  Edit edit;
  Compilation compilation;
  std::optional<runtime::Model> loaded;
  std::optional<Draw> drawn;
};

} // namespace warpsmith::check
