// The stores with which a product sums up pieces of its result's columns.

#pragma once

#include "dialects/graph/OpKinds.h"

namespace warpsmith::graph {

/// The rows of a piece, but for the last: those of one wgmma, and of an epilogue's buffer.
inline constexpr int pieceRows = 64;

/// Whether the store always writes each row side by side, as floats of 16 or 32 bits, in a product
/// that is not quantised and reduces no rows.
bool canHaveMoments(StoreOp store);

/// The store whose elements `moment` sums up, or null.
StoreOp findSummedStore(StoreOp moment);

llvm::SmallVector<StoreOp, 2> getMomentStores(mlir::Block &body);

mlir::LogicalResult verifyMoment(StoreOp store);

} // namespace warpsmith::graph
