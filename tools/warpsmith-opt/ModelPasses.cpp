#include "tools/warpsmith-opt/ModelPasses.h"

#include "compiler/import/Import.h"
#include "compiler/import/Operators.h"
#include "dialects/graph/ElementTypes.h"
#include "dialects/graph/Model.h"
#include "dialects/graph/evaluate/Evaluate.h"
#include "support/Error.h"
#include "support/Files.h"
#include "support/Npy.h"

#include "mlir/Pass/Pass.h"

using namespace mlir;

namespace warpsmith {
namespace {

/// Turns an `Error` that `Derived::run` throws into a diagnostic.
template <typename Derived>
struct RefusingPass : PassWrapper<Derived, OperationPass<ModuleOp>> {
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

ElementType getStoredType(Type type) {
  std::optional<ElementType> stored = toElementType(type);
  if (!stored)
    refuse("the model has an input or output of an unsupported element type");
  return *stored;
}

graph::Array toArray(const HostTensor &tensor, Type type) {
  HostTensor stored = convert(tensor, getStoredType(type));
  return graph::Array::decode(
      type, stored.shape,
      {reinterpret_cast<const char *>(stored.bytes.data()), stored.bytes.size()});
}

HostTensor toHostTensor(graph::Array array) {
  if (array.isFloat())
    array.elementType = Float64Type::get(array.elementType.getContext());
  HostTensor tensor(getStoredType(array.elementType), {array.shape.begin(), array.shape.end()});
  std::ranges::copy(array.encode(), reinterpret_cast<char *>(tensor.bytes.data()));
  return tensor;
}

/// Inputs are first rounded to the model's types. Float outputs are f64, and are not rounded.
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
    std::vector<graph::Array> given;
    for (auto [i, input] : llvm::enumerate(model.getArguments()))
      given.push_back(toArray(readNpy(fmt::format("{}/{}.npy", inputs.getValue(), i)),
                              graph::elementTypeOf(input)));
    auto results = graph::evaluateModel(model, given);
    if (failed(results))
      return failure();
    createFolder(outputs.getValue());
    for (auto [i, result] : llvm::enumerate(*results))
      writeNpy(fmt::format("{}/{}.npy", outputs.getValue(), i), toHostTensor(std::move(result)));
    return success();
  }

  Option<std::string> inputs{*this, "inputs", llvm::cl::desc("The folder to read")};
  Option<std::string> outputs{*this, "outputs", llvm::cl::desc("The folder to write")};
};

struct PrintOperators : RefusingPass<PrintOperators> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(PrintOperators)

  StringRef getArgument() const final { return "print-operators"; }
  StringRef getDescription() const final { return "Prints the manual's tables of operators"; }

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
