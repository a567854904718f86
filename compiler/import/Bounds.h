// Keeps the primitives of a hand-written model inside their operands, which the dialect's verifiers
// can do only where extents are known.

#pragma once

#include "compiler/import/Symbols.h"

namespace warpsmith::import {

/// Requires of `symbols` what each slice, reshape and gather needs. `path` goes into the messages.
void requireBounds(mlir::func::FuncOp model, Symbols &symbols, const std::string &path);

} // namespace warpsmith::import
