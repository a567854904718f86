// Questions about the loads and stores of an op-kind's scalar code, and an edit to them.

#pragma once

#include "dialects/graph/OpKinds.h"

namespace warpsmith::graph {

/// Whether the access always happens, at an offset that depends on no data.
inline bool isPlain(const Address &address) { return address.isUnconditional() && !address.extra; }

inline mlir::Value tensorOf(mlir::Operation *op, MatrixAttr matrix) {
  return op->getOperand(matrix.getOperand());
}

/// The loads of `tensor` in all regions of `op`.
llvm::SmallVector<LoadOp> findLoads(mlir::Operation *op, mlir::Value tensor);

/// The op and all that it depends on, in order. None of them may use a block argument.
llvm::SmallVector<mlir::Operation *> findOpsBehind(mlir::Operation *op);

/// The store that fills a result, if there is just one and it is plain.
StoreOp findOnlyStore(mlir::Block &body, unsigned result);

/// Whether only `second` uses the results of `first`, and loads them at the offsets of their
/// stores.
bool isHandedOver(OpKind first, OpKind second);

/// Whether the op is not null, and neither reduces, scans, scatters nor stores once a row.
bool isPointwise(RowsOp op);

/// Whether any product takes windows along two axes or more.
bool convolvesImages(mlir::Block &body);

/// Whether a product can reduce segments of this length. Every layout of an accumulator keeps the
/// shortest in one warp, and some tile spans the longest.
inline constexpr uint64_t shortestSegment = 16, longestSegment = 128;
inline bool isSegmentLength(uint64_t length) {
  return length >= shortestSegment && length <= longestSegment && llvm::isPowerOf2_64(length);
}

/// Guards the loads, stores and checks of a scalar body, or only those that are `wanted`.
void addGuards(mlir::Block &block, llvm::ArrayRef<Dim> guards,
               llvm::function_ref<bool(mlir::Operation *)> wanted = {});

} // namespace warpsmith::graph
