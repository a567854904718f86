// Makes a constant matrix of some columns of another.

#pragma once

#include "passes/graph/fusion/IndexMaps.h"

namespace warpsmith::graph {

/// Where lines of weights of this length should start. TMA takes over twice as long for one that
/// straddles two cache lines, and avoiding that is worth a little padding.
inline int64_t alignmentOfLines(int64_t bytes) {
  constexpr int64_t cacheLine = 128;
  return bytes < 4 * cacheLine ? lineAlignment : cacheLine;
}

bool canPickColumns(mlir::Value tensor, const Strided &matrix);

/// The new constant, in which each column is contiguous, and how to read it. That is the old one
/// if the columns are its first, in order.
std::pair<mlir::Value, Strided> pickColumns(mlir::Value tensor, const Strided &matrix, int64_t rows,
                                            llvm::ArrayRef<int64_t> columns);

/// Also frees the data, which no other op, even of another module, may share.
void eraseWithData(ConstantOp op);

} // namespace warpsmith::graph
