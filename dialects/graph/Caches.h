// Key/value caches in a fused model. A cache is an output that is an input with positions appended:
//
//   func.func @model(%past: !graph.tensor<[8, $past_room, 64] x f16>, ...)
//       -> (!graph.tensor<[8, $room, 64] x f16> {graph.grows = 0 : i32})
//       attributes {graph.cache = #sym.dims<[past, past + seq]>}
//
// The types are those of the caller's buffers, of which only the first `past` and `past + seq`
// positions count. The symbols below belong to no input's shape; the launch plan defines them.

#pragma once

#include "dialects/graph/GraphOps.h"

namespace warpsmith::graph {

/// On a result: the number of the input that it continues.
inline constexpr llvm::StringLiteral growsAttr = "graph.grows";
/// On the function: the positions of every cache before and after a run.
inline constexpr llvm::StringLiteral cacheAttr = "graph.cache";

namespace cache {

/// The positions that the buffers of the inputs, and those of the outputs, have room for.
inline constexpr llvm::StringLiteral pastRoom = "$past_room", room = "$room";
/// 0 if every output is in its input's buffer, and otherwise 1.
inline constexpr llvm::StringLiteral apart = "$apart";

/// With the length in device memory, it is the model's last input, and kernels know it as `length`.
/// The host knows only the `longest` that fits `capacity`, the extent of all buffers.
inline constexpr llvm::StringLiteral length = "$length", longest = "$longest";
inline constexpr llvm::StringLiteral capacity = "capacity", lengthInput = "past_length";

} // namespace cache

struct CacheExtents {
  Dim before, after;
};

std::optional<CacheExtents> getCacheExtents(mlir::func::FuncOp model);
std::optional<unsigned> getContinuedInput(mlir::func::FuncOp model, unsigned output);

/// Whether only the device knows this value.
bool usesDeviceLength(const Dim &value);
/// A size that the host knows, and that `size` does not exceed whatever the length.
Dim boundOnHost(const Dim &size);

} // namespace warpsmith::graph
