// Compares what a device computed with the reference, against a budget for the precision in use.

#pragma once

#include "compiler/check/Budget.h"
#include "dialects/graph/evaluate/Array.h"

namespace warpsmith::check {

/// The budget of the coarsest float type that `op` or anything in it uses.
Budget budgetFor(mlir::Operation *op);

/// The reference is rounded to the type of `actual` first.
Comparison compare(const graph::Array &actual, const graph::Array &reference, Budget budget);

} // namespace warpsmith::check
