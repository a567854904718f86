// Fragments in which a thread holds whole rows, as kernels without tensor cores use them.

#pragma once

#include "passes/schedules/KernelBuilder.h"

namespace warpsmith::schedules {

/// Row `r` belongs to thread `r` modulo the block's threads, and there are at least `rows`.
inline tile::Layout rowsOfThreads(int warps, int rows, int columns) {
  return tile::rowMajorLayout({int(llvm::alignTo(rows, warps * tile::warpSize)), columns}, columns,
                              /*threadsPerRow=*/1, warps);
}

inline Values splitColumns(KernelBuilder &kernel, mlir::Value frag) {
  tile::Point shape = layoutOf(frag).shape();
  return llvm::map_to_vector<4>(llvm::seq(shape.column), [&](int column) {
    return kernel.slice(frag, {0, column}, {shape.row, 1});
  });
}

inline mlir::Value joinColumns(KernelBuilder &kernel, mlir::ValueRange columns) {
  auto type = mlir::cast<tile::FragType>(columns.front().getType());
  tile::Layout layout =
      rowsOfThreads(type.getLayout().warpCount(), type.getShape().row, columns.size());
  return tile::JoinOp::create(kernel, tile::FragType::get(type.getElementType(), layout), columns);
}

} // namespace warpsmith::schedules
