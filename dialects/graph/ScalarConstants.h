// Creates the constants of scalar code.

#pragma once

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/ImplicitLocOpBuilder.h"

namespace warpsmith {

inline mlir::Value createF32(mlir::ImplicitLocOpBuilder &builder, double value) {
  return mlir::arith::ConstantOp::create(builder, builder.getF32FloatAttr(float(value)));
}

} // namespace warpsmith
