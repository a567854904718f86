// The tile dialect's operations. docs/internals/tile-dialect.md gives the reasons behind them.

#pragma once

#include "dialects/tile/TileTypes.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

#define GET_OP_CLASSES
#include "dialects/tile/TileOps.h.inc"

namespace warpsmith::tile {

/// The warps that run `op` together: one group of its role, or else the whole block.
int groupWarps(mlir::Operation *op);

/// Whether `op` is, or is in, a role that issues `tile.tmem_mma`.
bool isInIssuingRole(mlir::Operation *op);

/// Whether tensor cores multiply these two types of float.
bool areFloatFactors(mlir::Type left, mlir::Type right);

/// Whether they multiply these codes where each 32 bytes have `blocks` scales of type `scale`.
bool areScaledFactors(mlir::Type left, mlir::Type right, mlir::Type scale, int blocks);

/// Checks that a matrix descriptor can describe `tile` to the tensor cores.
mlir::LogicalResult verifyHasDescriptor(mlir::Operation *op, SmemType tile);

/// Checks that a fragment is spread over exactly the warps that run `op`.
mlir::LogicalResult verifyFitsGroup(mlir::Operation *op, FragType type);

/// Checks that a scalar region takes a row, a column and an element of each input, and that each
/// input can supply that element for every register of `layout`.
mlir::LogicalResult verifyScalarRegion(mlir::Operation *op, mlir::ValueRange inputs,
                                       const Layout &layout);

/// Checks that `kind` combines elements of the fragment's type, and that the fragment fits.
mlir::LogicalResult verifyReduction(mlir::Operation *op, mlir::arith::AtomicRMWKind kind,
                                    FragType type);

} // namespace warpsmith::tile
