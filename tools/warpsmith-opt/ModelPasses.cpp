#include "tools/warpsmith-opt/ModelPasses.h"

#include "compiler/import/Import.h"
#include "compiler/import/Operators.h"
#include "dialects/graph/Model.h"
#include "support/Error.h"
#include "support/Files.h"
#include "support/Npy.h"
#include "tools/warpsmith-opt/HostOracle.h"

#include "mlir/Pass/Pass.h"

using namespace mlir;

namespace warpsmith {
namespace {

/// Turns what `Derived::run` refuses into a diagnostic.
template <typename Derived>
struct RefusingPass : PassWrapper<Derived, OperationPass<ModuleOp>> {
  RefusingPass() = default;

  void runOnOperation() final {
    try {
      if (failed(static_cast<Derived *>(this)->run(this->getOperation())))
        this->signalPassFailure();
    } catch (const Error &error) {
      emitError(UnknownLoc::get(&this->getContext())) << error.what();
      this->signalPassFailure();
    }
  }
};

struct ImportModel : RefusingPass<ImportModel> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ImportModel)

  ImportModel() = default;
  ImportModel(const ImportModel &other) : RefusingPass(other) {}
  StringRef getArgument() const final { return "import-model"; }
  StringRef getDescription() const final { return "Replaces the module by a model file's"; }
  void getDependentDialects(DialectRegistry &registry) const final {
    registry.insert<graph::GraphDialect>();
  }

  LogicalResult run(ModuleOp module) {
    ImportOptions options;
    for (const std::string &dim : dims)
      options.dims.push_back(DimSetting::parse(dim));
    OwningOpRef<ModuleOp> imported = importModel(path.getValue(), options, getContext());
    if (!imported)
      return failure();
    module.getBodyRegion().takeBody(imported->getBodyRegion());
    return success();
  }

  Option<std::string> path{*this, "path", llvm::cl::desc("An .onnx or .mlir file")};
  ListOption<std::string> dims{*this, "dim", llvm::cl::desc("NAME=N or NAME=LO..HI")};
};

struct EvaluateModel : RefusingPass<EvaluateModel> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(EvaluateModel)

  EvaluateModel() = default;
  EvaluateModel(const EvaluateModel &other) : RefusingPass(other) {}
  StringRef getArgument() const final { return "evaluate-model"; }
  StringRef getDescription() const final { return "Runs the float64 oracle on 0.npy, 1.npy..."; }

  LogicalResult run(ModuleOp module) {
    func::FuncOp model = graph::getModel(module);
    if (!model || model.isExternal())
      refuse("there is no model to evaluate");
    std::filesystem::path folder = inputs.getValue();
    if (std::error_code error; std::filesystem::equivalent(folder, outputs.getValue(), error))
      refuse("the outputs would replace the inputs in '{}'", folder.string());
    std::vector<HostTensor> given;
    for (unsigned i = 0; i < model.getNumArguments(); ++i)
      given.push_back(readNpy(fmt::format("{}/{}.npy", inputs.getValue(), i)));
    FailureOr<std::vector<HostTensor>> results = runOracle(model, given);
    if (failed(results))
      return failure();
    createFolder(outputs.getValue());
    for (auto [i, result] : llvm::enumerate(*results))
      writeNpy(fmt::format("{}/{}.npy", outputs.getValue(), i), std::move(result));
    return success();
  }

  Option<std::string> inputs{*this, "inputs", llvm::cl::desc("The folder to read")};
  Option<std::string> outputs{*this, "outputs", llvm::cl::desc("The folder to write")};
};

struct PrintOperators : RefusingPass<PrintOperators> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(PrintOperators)

  StringRef getArgument() const final { return "print-operators"; }
  StringRef getDescription() const final { return "Prints the tables of docs/operators.md"; }

  static LogicalResult run(ModuleOp) {
    llvm::outs() << import::describeOperators();
    return success();
  }
};

} // namespace

void registerModelPasses() {
  PassRegistration<ImportModel>();
  PassRegistration<EvaluateModel>();
  PassRegistration<PrintOperators>();
}

} // namespace warpsmith
