// What the operators that produce integer codes share.

#pragma once

#include "compiler/import/Expr.h"

namespace warpsmith::import {

/// The f32 `steps` from the zero point as the nearest code of an integer type, ties to even.
Expr roundToIntegerCode(Expr steps, Expr zero, mlir::Type code);

} // namespace warpsmith::import
