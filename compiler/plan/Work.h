// How much an op-kind has to do, from which `warpsmith bench` works out the rates it achieves.

#pragma once

#include "dialects/graph/OpKinds.h"

namespace warpsmith::plan {

/// The FLOPs of the op's products. Attention's scores above a causal diagonal are not counted.
Dim countFlops(graph::OpKind op);

/// Each element that it reads or writes counts once. For irregular accesses this is an upper bound.
Dim countBytes(graph::OpKind op);

} // namespace warpsmith::plan
