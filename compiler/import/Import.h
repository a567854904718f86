// Reads a model file into the graph dialect.

#pragma once

#include "compiler/import/DimSetting.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

#include <filesystem>
#include <vector>

namespace warpsmith {

struct ImportOptions {
  std::vector<DimSetting> dims;
};

/// Reads ONNX or, from a file ending in `.mlir`, the graph dialect's text. It never throws: on
/// failure the result is null, and every problem found has been emitted as a diagnostic whose text
/// names the node or tensor.
///
/// The module is verified and holds one function (see dialects/graph/Model.h). Each of its symbols
/// has a range, and is by itself an extent of some input. Weights stay in the mapped files.
mlir::OwningOpRef<mlir::ModuleOp> importModel(const std::filesystem::path &path,
                                              const ImportOptions &options,
                                              mlir::MLIRContext &context);

} // namespace warpsmith
