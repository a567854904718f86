// Checks one compilation of a model, on one device, against the reference evaluator.

#pragma once

#include "compiler/check/Comparison.h"
#include "compiler/pipeline/Compilation.h"
#include "runtime/HostRun.h"

namespace warpsmith::check {

struct OutputReport {
  std::string name;
  ElementType type;
  std::vector<int64_t> shape;
  Comparison comparison;
  /// With `--quantize`: the error against the model as it was before that.
  std::optional<double> quantizationError;
};

struct Report {
  /// "batch=2, seq=37"
  std::string dimensions;
  Budget budget;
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
  std::vector<HostTensor> drawInputs(uint64_t seed);

  /// Outputs and workspace start as NaN, so that an element that is never stored fails.
  Report run(std::span<const HostTensor> inputs);

  /// Compiles again, keeping every intermediate tensor, and says which kernel goes wrong first.
  std::string explainFailure(std::span<const HostTensor> inputs) const;

private:
  std::filesystem::path path;
  CompileOptions options;
  std::shared_ptr<const runtime::Device> device;
  Edit edit;
  Compilation compilation;
  std::optional<runtime::Model> loaded;
};

} // namespace warpsmith::check
