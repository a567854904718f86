// The arbiter as a pass, for tests and for reading what the schedules build.

#pragma once

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace warpsmith::arbiter {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "compiler/arbiter/Passes.h.inc"

} // namespace warpsmith::arbiter
