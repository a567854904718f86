// A rewrite of primitives that comes between finding attentions and planning.

#pragma once

#include "passes/graph/fusion/Plan.h"

namespace warpsmith::graph {

/// A block reduces whole rows, so a few very long ones would leave most of the card idle. Each
/// such reduction becomes two: of the pieces of its rows, and then of their results.
void splitLongReductions(mlir::Block &body, const Ranges &ranges, const Attentions &attentions);

} // namespace warpsmith::graph
