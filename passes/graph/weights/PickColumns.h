// Makes a constant matrix of some columns of another.

#pragma once

#include "passes/graph/rewrite/IndexMaps.h"

namespace warpsmith::graph {

bool canPickColumns(mlir::Value tensor, const Strided &matrix);

/// The new constant, in which each column is contiguous, and how to read it. That is the old one
/// if the columns are its first, in order.
std::pair<mlir::Value, Strided> pickColumns(mlir::Value tensor, const Strided &matrix, int64_t rows,
                                            llvm::ArrayRef<int64_t> columns);

} // namespace warpsmith::graph
