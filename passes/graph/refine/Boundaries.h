// Says what one op-kind of a fused model holds, and why the work that follows did not join it.

#pragma once

#include "dialects/graph/OpKinds.h"
#include "dialects/symbolic/Ranges.h"

namespace warpsmith::graph {

/// "a product over [seq, 768] of depth 3072; epilogue: 2 loads, addf, erf"
std::string describeFusion(OpKind op);

/// Why `consumer`, which reads a result of `producer`, is a kernel of its own.
std::string whyNotFused(OpKind producer, OpKind consumer, const Ranges &ranges);

/// The rules that `--graph-merge-prologues` and `--graph-merge-gated` follow. Empty if they merge.
std::string whyNotPrologue(Product op, const Ranges &ranges);
std::string whyNotGated(mlir::Operation *producer, Product second);

} // namespace warpsmith::graph
