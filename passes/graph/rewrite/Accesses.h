// Questions about the loads and stores of an op-kind's scalar code, and an edit to them.

#pragma once

#include "dialects/graph/OpKinds.h"

namespace warpsmith::graph {

/// Whether it is always accessed, at a place that no data decides.
inline bool isPlain(const Address &address) { return address.isUnconditional() && !address.extra; }

/// In all regions of `op`.
llvm::SmallVector<LoadOp> findLoads(mlir::Operation *op, mlir::Value tensor);

/// The store that fills a result, if there is just one and it is plain.
StoreOp findOnlyStore(mlir::Block &body, unsigned result);

/// Whether the op is not null, and each of its points works alone.
bool isPointwise(RowsOp op);

/// To the loads, stores and checks of a scalar body, or only to those that are `wanted`.
void addGuards(mlir::Block &block, llvm::ArrayRef<Dim> guards,
               llvm::function_ref<bool(mlir::Operation *)> wanted = {});

} // namespace warpsmith::graph
