// The tile dialect's operations, by topic.

#ifndef WARPSMITH_TILE_OPS_TD
#define WARPSMITH_TILE_OPS_TD

include "dialects/tile/TileBase.td"
include "mlir/Dialect/Arith/IR/ArithBase.td"
include "mlir/Interfaces/FunctionInterfaces.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

include "dialects/tile/StructureOps.td"
include "dialects/tile/LaunchOps.td"
include "dialects/tile/MemoryOps.td"
include "dialects/tile/RingOps.td"
include "dialects/tile/ComputeOps.td"
include "dialects/tile/QuantizedOps.td"
include "dialects/tile/TmemOps.td"

#endif
