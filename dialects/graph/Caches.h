// Key/value caches in a fused model. A cache is an output that is an input with positions appended:
//
//   func.func @model(%past: !graph.tensor<[8, $past_room, 64] x f16>, ...)
//       -> (!graph.tensor<[8, $room, 64] x f16> {graph.grows = 0 : i32})
//       attributes {graph.cache = #sym.dims<[past, past + seq]>}
//
// The types are those of the caller's buffers, of which only the first `past` and `past + seq`
// positions count. The symbols below belong to no input's shape; the launch plan defines them.
//
// A product may store just the new positions. It then *appends* to the result of an op that stored
// just the old ones, and the two share their memory.
//
// A *static* cache has its input's type, and is updated at places that the run computes. It is
// marked `graph.grows` too, but needs no `graph.cache`. So is a pool of pages.

#pragma once

#include "dialects/graph/GraphOps.h"

namespace warpsmith::graph {

/// On a result: the number of the input that it continues.
inline constexpr llvm::StringLiteral growsAttr = "graph.grows";
/// On a product: for each result, the number of the operand that it appends to, or -1.
inline constexpr llvm::StringLiteral appendsAttr = "graph.appends";
/// On the function: the positions of every cache before and after a run.
inline constexpr llvm::StringLiteral cacheAttr = "graph.cache";

namespace cache {

/// The positions that the buffers of the inputs, and those of the outputs, have room for.
inline constexpr llvm::StringLiteral pastRoom = "$past_room", room = "$room";
/// 0 if every output is in its input's buffer, and otherwise 1.
inline constexpr llvm::StringLiteral apart = "$apart";

/// With the length in device memory, it is the model's last input, and kernels know it as `length`.
/// The host knows only the `longest` that fits `capacity`, the extent of all buffers, and the
/// model. That is the least `x` of the requirements `length at_most x`.
inline constexpr llvm::StringLiteral length = "$length", longest = "$longest";
inline constexpr llvm::StringLiteral capacity = "capacity", lengthInput = "past_length";

} // namespace cache

struct CacheExtents {
  Dim before, after;
};

struct Cache {
  mlir::BlockArgument input;
  unsigned output, axis;
  CacheExtents extents;
};

/// Before fusion: an output that appends whole rows to an input of any length.
std::optional<Cache> matchCache(mlir::OpOperand &output);
/// Whether `value` depends on `symbol`, such as a cache's length.
bool mentions(const Dim &value, const Dim &symbol);

std::optional<CacheExtents> getCacheExtents(mlir::func::FuncOp model);
std::optional<unsigned> getContinuedInput(mlir::func::FuncOp model, unsigned output);

/// Whether any output continues an input.
bool hasCaches(mlir::func::FuncOp model);

/// Null unless the result appends to an operand.
mlir::Value getAppendedTo(mlir::OpResult result);
void setAppendedTo(mlir::OpResult result, mlir::Value tensor);
/// The result that appends to this tensor, or null.
mlir::Value findAppender(mlir::Value tensor);
mlir::LogicalResult verifyAppends(mlir::Operation *op);

/// Whether only the device knows this value.
bool usesDeviceLength(const Dim &value);
/// A size that the host knows, and that `size` does not exceed whatever the length.
Dim boundOnHost(const Dim &size);

} // namespace warpsmith::graph
