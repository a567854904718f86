// Attention over several sequences whose queries are packed, and whose keys may lie in pages.

#pragma once

#include "dialects/graph/OpKinds.h"

namespace warpsmith::graph {

/// How many sequences an op that has them has.
Dim countSequences(AttentionOp op);

/// The same attribute, with another number for each operand.
SequencesAttr renumber(SequencesAttr sequences, llvm::function_ref<unsigned(unsigned)> numberOf);

mlir::LogicalResult verifySequences(AttentionOp op);

} // namespace warpsmith::graph
