// The MLIR context of one compile, and the bridge from its diagnostics to `Error`.

#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/PassManager.h"

#include <mutex>

namespace warpsmith {

/// Every dialect that a model passes through.
void registerDialects(mlir::DialectRegistry &registry);

/// Several threads may run passes at once, on different modules.
class Session {
public:
  explicit Session(std::function<void(const std::string &)> notify);

  /// On failure, refuses with every error reported so far.
  void require(mlir::LogicalResult result);
  void run(mlir::ModuleOp module, llvm::function_ref<void(mlir::PassManager &)> addPasses);
  void notify(const std::string &line) const;

  mlir::MLIRContext context;

private:
  void record(mlir::Diagnostic &diagnostic);

  std::function<void(const std::string &)> listener;
  std::mutex errorsMutex;
  std::string errors;
};

} // namespace warpsmith
