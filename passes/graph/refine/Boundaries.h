// Says what one op-kind of a fused model holds, and why the work that follows did not join it.

#pragma once

#include "dialects/graph/OpKinds.h"

namespace warpsmith::graph {

/// "a product over [seq, 768] of depth 3072; epilogue: 2 loads, addf, erf"
std::string describeFusion(OpKind op);

/// Why `consumer`, which reads a result of `producer`, is a kernel of its own.
std::string whyNotFused(OpKind producer, OpKind consumer);

} // namespace warpsmith::graph
