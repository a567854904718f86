// The importer of each format. Either may refuse, or emit diagnostics and return null.

#pragma once

#include "compiler/import/Import.h"

namespace warpsmith::import {

mlir::OwningOpRef<mlir::ModuleOp> importOnnx(const std::filesystem::path &path,
                                             const ImportOptions &options,
                                             mlir::MLIRContext &context);

mlir::OwningOpRef<mlir::ModuleOp> importMlir(const std::filesystem::path &path,
                                             const ImportOptions &options,
                                             mlir::MLIRContext &context);

} // namespace warpsmith::import
