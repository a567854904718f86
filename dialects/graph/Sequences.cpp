#include "dialects/graph/Sequences.h"

using namespace mlir;

namespace warpsmith::graph {

Dim countSequences(AttentionOp op) {
  return shapeOf(op.getOperand(op.getSequencesAttr().getStarts())).front() - 1;
}

SequencesAttr renumber(SequencesAttr sequences, function_ref<unsigned(unsigned)> numberOf) {
  MLIRContext *context = sequences.getContext();
  unsigned starts = numberOf(sequences.getStarts()), owners = numberOf(sequences.getOwners());
  PagesAttr pages = sequences.getPages();
  if (pages) {
    unsigned table = numberOf(pages.getTable()), lengths = numberOf(pages.getLengths());
    pages = PagesAttr::get(context, pages.getSize(), pages.getKeyStride(), pages.getValueStride(),
                           table, lengths, llvm::transformOptional(pages.getOrder(), numberOf));
  }
  return SequencesAttr::get(context, starts, owners, pages);
}

/// The shape of an operand of i32 that has this rank. Otherwise it is empty.
static ArrayRef<Dim> shapeOfTable(AttentionOp op, unsigned operand, int64_t rank) {
  bool isTable = operand < op.getNumOperands() && rankOf(op.getOperand(operand)) == rank &&
                 elementTypeOf(op.getOperand(operand)).isSignlessInteger(32);
  return isTable ? shapeOf(op.getOperand(operand)) : ArrayRef<Dim>();
}

static LogicalResult verifyPages(AttentionOp op, PagesAttr pages) {
  constexpr int64_t smallest = 16;
  int64_t unit = 128 / op.getFactorType().getIntOrFloatBitWidth();
  auto isStride = [&](int64_t stride) { return stride > 0 && stride % unit == 0; };
  if (pages.getSize() < smallest || !llvm::isPowerOf2_64(pages.getSize()) ||
      !isStride(pages.getKeyStride()) || !isStride(pages.getValueStride()))
    return op.emitOpError("needs pages whose size is a power of two from 16, and that start at "
                          "multiples of 16 bytes");
  ArrayRef<Dim> table = shapeOfTable(op, pages.getTable(), 2);
  if (table.empty() || table.back() * pages.getSize() != op.getKeys() ||
      shapeOfTable(op, pages.getLengths(), 1) != ArrayRef(countSequences(op)))
    return op.emitOpError("needs an i32 length for each sequence, and an i32 table whose rows have "
                          "pages for all keys");
  if (std::optional<unsigned> order = pages.getOrder();
      order && shapeOfTable(op, *order, 1) != ArrayRef(countSequences(op)))
    return op.emitOpError("needs an i32 for each sequence in their order");
  return success();
}

LogicalResult verifySequences(AttentionOp op) {
  SequencesAttr sequences = op.getSequencesAttr();
  if (!sequences)
    return success();
  if (shapeOfTable(op, sequences.getStarts(), 1).empty() ||
      shapeOfTable(op, sequences.getOwners(), 1) != ArrayRef(op.getQueries()))
    return op.emitOpError("needs i32 vectors for its sequences: starts, and each query's owner");
  if (op.getValid() || op.getSpans())
    return op.emitOpError("has sequences, so it cannot have 'valid' or 'spans'");
  if (sequences.getPages())
    return verifyPages(op, sequences.getPages());
  if (op.getKeys() != op.getQueries())
    return op.emitOpError("has sequences without pages, so it needs a key for each query");
  return success();
}

} // namespace warpsmith::graph
