#include "compiler/import/Import.h"

#include "compiler/import/Formats.h"
#include "dialects/graph/Model.h"
#include "support/Error.h"
#include "support/WatchedFiles.h"

#include "mlir/IR/Verifier.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/Support/JSON.h"

using namespace mlir;

namespace warpsmith {
namespace {

/// Names go into the manifest, which is JSON, and are how callers tell tensors apart.
void checkName(const std::string &name, const char *role, llvm::StringSet<> &seen) {
  if (name.empty() || llvm::is_contained(name, '\0') || !llvm::json::isUTF8(name))
    refuse("the model has an {} with no name, or a name that is not UTF-8 text", role);
  if (!seen.insert(name).second)
    refuse("the model has more than one {} named '{}'", role, name);
}

void checkInterface(func::FuncOp model) {
  if (model.getNumResults() == 0)
    refuse("the model has no outputs");
  llvm::StringSet<> inputs, outputs, symbols;
  for (unsigned i = 0; i < model.getNumArguments(); ++i)
    checkName(graph::getInputName(model, i), "input", inputs);
  for (unsigned i = 0; i < model.getNumResults(); ++i)
    checkName(graph::getOutputName(model, i), "output", outputs);
  Ranges ranges = graph::getRanges(model);
  for (const auto &[name, range] : ranges.symbols())
    checkName(name, "input dimension", symbols);
}

} // namespace

OwningOpRef<ModuleOp> importModel(const std::filesystem::path &path, const ImportOptions &options,
                                  MLIRContext &context) {
  context.loadDialect<graph::GraphDialect>();
  watchFile(path);
  try {
    bool isMlir = StringRef(path.extension().native()).equals_insensitive(".mlir");
    auto importer = isMlir ? import::importMlir : import::importOnnx;
    OwningOpRef<ModuleOp> module = importer(path, options, context);
    if (!module || failed(verify(*module)))
      return nullptr;
    checkInterface(graph::getModel(*module));
    return module;
  } catch (const Error &error) {
    emitError(UnknownLoc::get(&context)) << error.what();
    return nullptr;
  }
}

} // namespace warpsmith
