// Proves from the weights how large an attention's scores can get. A norm fixes the length of each
// row that the projections multiply, and a head's columns can stretch a row only so far.

#pragma once

#include "passes/graph/rewrite/Draft.h"

namespace warpsmith::graph {

/// No finite scaled score has a greater magnitude, whatever the model's inputs. It is infinite
/// unless Q and K are projections of norms, or are normalised themselves.
double findScoreBound(const Draft &attention);

} // namespace warpsmith::graph
