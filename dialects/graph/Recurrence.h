// The size of a `graph.recurrence`.

#pragma once

#include "dialects/graph/OpKinds.h"

namespace warpsmith::graph {

/// For one entry of the batch. Those of 16 bits go to the tensor cores, which leaves time to read
/// some of them from shared memory in each step.
inline int64_t getMostRecurrentWeights(mlir::Type element) {
  return element.isFloat(16) ? 4 * RecurrenceOp::maxWeights : RecurrenceOp::maxWeights;
}

} // namespace warpsmith::graph
