// How much an op-kind has to do, from which `warpsmith bench` works out the rates it achieves.

#pragma once

#include "dialects/graph/OpKinds.h"

namespace warpsmith::plan {

/// Of its products. Attention does not count the scores above a causal diagonal.
Dim countFlops(graph::OpKind op);

/// Each element that it reads or writes counts once. For irregular accesses this is an upper bound.
Dim countBytes(graph::OpKind op);

} // namespace warpsmith::plan
