// Quantising to integers is a division, a rounding and a conversion, which all use the SM's one
// slow unit. Since the result is clamped to a small range, multiplying and adding give the same
// bits.

#pragma once

#include "mlir/IR/ImplicitLocOpBuilder.h"

namespace warpsmith::schedules {

/// `1 / y` without a branch. It is the nearest f32 if both are normal numbers.
mlir::Value refinedReciprocal(mlir::ImplicitLocOpBuilder &builder, mlir::Value y);

/// A faster form of `op` on these operands if it is one of those three steps, or makes the code a
/// float again. Otherwise null.
mlir::Value emitQuantizingStep(mlir::ImplicitLocOpBuilder &builder, mlir::Operation *op,
                               mlir::ValueRange operands);

} // namespace warpsmith::schedules
