// What the two passes of `--paged` share. docs/guide/paged-caches.md describes their result.

#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"

namespace warpsmith::graph {

namespace paging {

/// The inputs that are removed, and those that are added.
inline constexpr llvm::StringLiteral maskInput = "attention_mask", positionsInput = "position_ids";
inline constexpr llvm::StringLiteral pastLengths = "past_lengths", newLengths = "new_lengths";
inline constexpr llvm::StringLiteral pageTable = "page_table";
/// The dimensions that are added. The last is the width of the page table.
inline constexpr llvm::StringLiteral sequences = "sequences", pages = "pages", width = "max_pages";

} // namespace paging

inline mlir::InFlightDiagnostic refusePages(mlir::func::FuncOp model) {
  return mlir::emitError(model.getLoc(), "the caches cannot be paged: ");
}

} // namespace warpsmith::graph
