// What a `graph.recurrence` computes.

#pragma once

#include "dialects/graph/evaluate/BlockEvaluator.h"

namespace warpsmith::graph {

/// Runs the rows with the given numbers, or all. Each needs the same row of the earlier steps.
mlir::LogicalResult runRecurrence(RecurrenceOp op, BlockMemory &memory, const SymbolValues &symbols,
                                  std::optional<llvm::ArrayRef<int64_t>> only);

} // namespace warpsmith::graph
