#include "compiler/pipeline/Session.h"

#include "compiler/emit/Nvptx.h"
#include "dialects/graph/GraphOps.h"
#include "dialects/tile/TileOps.h"
#include "support/Error.h"

#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace warpsmith {

void registerDialects(DialectRegistry &registry) {
  registry.insert<arith::ArithDialect, cf::ControlFlowDialect, func::FuncDialect, LLVM::LLVMDialect,
                  math::MathDialect, NVVM::NVVMDialect, scf::SCFDialect, graph::GraphDialect,
                  sym::SymDialect, tile::TileDialect>();
}

Session::Session(std::function<void(const std::string &)> notify) : listener(std::move(notify)) {
  DialectRegistry registry;
  registerDialects(registry);
  emit::registerTranslations(registry);
  context.appendDialectRegistry(registry);
  // Load every dialect now, because loading one is not thread-safe.
  context.loadAllAvailableDialects();
  context.printOpOnDiagnostic(false);
  context.getDiagEngine().registerHandler([this](Diagnostic &diagnostic) { record(diagnostic); });
}

/// `model.mlir:3:8: ` or `node: `, unless the message names the node itself.
static std::string prefixFor(Location location, StringRef message) {
  if (auto named = location->findInstanceOf<NameLoc>())
    return message.contains(named.getName().getValue()) ? "" : named.getName().str() + ": ";
  if (auto place = location->findInstanceOf<FileLineColLoc>(); place && place.getLine())
    return fmt::format("{}:{}:{}: ", place.getFilename().str(), place.getLine(), place.getColumn());
  return "";
}

void Session::record(Diagnostic &diagnostic) {
  std::string text = diagnostic.str();
  text.insert(0, prefixFor(diagnostic.getLocation(), text));
  for (Diagnostic &note : diagnostic.getNotes())
    text += "\n  " + prefixFor(note.getLocation(), note.str()) + note.str();
  if (diagnostic.getSeverity() != DiagnosticSeverity::Error)
    return notify(
        (diagnostic.getSeverity() == DiagnosticSeverity::Warning ? "warning: " : "note: ") + text);
  std::lock_guard lock(errorsMutex);
  errors += (errors.empty() ? "" : "\nerror: ") + text;
}

void Session::notify(const std::string &line) const {
  if (listener)
    listener(line);
}

void Session::require(LogicalResult result) {
  if (succeeded(result))
    return;
  std::lock_guard lock(errorsMutex);
  // Threads that fail together share one report, which the first of them takes.
  throw Error(errors.empty() ? "another step of the compile failed" : std::exchange(errors, {}));
}

void Session::run(ModuleOp module, function_ref<void(PassManager &)> addPasses) {
  PassManager passes(&context, ModuleOp::getOperationName(), PassManager::Nesting::Implicit);
  addPasses(passes);
  require(passes.run(module));
}

} // namespace warpsmith
