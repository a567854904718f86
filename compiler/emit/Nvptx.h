// From a module in the LLVM dialect to PTX, with LLVM's NVPTX back end in this process.

#pragma once

#include "arch-tables/Target.h"

#include "mlir/IR/BuiltinOps.h"

#include <filesystem>

namespace warpsmith::emit {

void registerTranslations(mlir::DialectRegistry &registry);

enum class Output { LlvmIr, Ptx };

/// Links what the module uses of libdevice, optimises, and prints. Threads may call it at once, on
/// different modules.
mlir::FailureOr<std::string> translate(mlir::ModuleOp module, const Target &target,
                                       const std::filesystem::path &libdevice, Output output);

} // namespace warpsmith::emit
