#include "compiler/plan/Work.h"

#include "dialects/graph/Caches.h"
#include "dialects/graph/Constants.h"
#include "dialects/graph/Sequences.h"

using namespace mlir;
using namespace warpsmith::graph;

namespace warpsmith::plan {

Dim countFlops(OpKind op) {
  if (auto dot = dyn_cast<Product>(*op)) {
    Dim columns = dot.getN() * int64_t(dot.getBs().size());
    if (dot.getChainAttr())
      columns += dot.getColumnsOfA();
    return 2 * product(op.getDomain().drop_back()) * dot.getDepth() * columns;
  }
  if (auto recurrence = dyn_cast<RecurrenceOp>(*op))
    return 2 * product(op.getDomain()) * op.getDomain().back() * recurrence.getGates();
  auto attention = dyn_cast<AttentionOp>(*op);
  if (!attention)
    return 0;
  Dim queries = attention.getQueries(), keys = attention.getKeys(), twicePairs = 2 * queries * keys;
  // Only the device knows how long sequences are, so they count as equally long.
  if (attention.getSequences() && !attention.getPages())
    twicePairs = 2 * queries * (keys = ceilDiv(keys, max(countSequences(attention), 1)));
  auto isDiagonal = [&](const Dim &guard) { return guard.dependsOn(attention.getBatch().size()); };
  if (llvm::any_of(attention.getGuards(), isDiagonal))
    twicePairs -= min(queries, keys) * (min(queries, keys) - 1);
  return product(attention.getBatch()) * twicePairs *
         int64_t(attention.getDepth() + attention.getValueSize());
}

/// The number of distinct elements that `offset` can address over `domain`.
static Dim countPlaces(const Dim &offset, ArrayRef<Dim> domain) {
  Dim places = 1;
  for (auto [axis, extent] : llvm::enumerate(domain))
    if (offset.dependsOn(axis))
      places *= extent;
  return places;
}

/// The tensor's elements, not counting the spare room of a cache.
static Dim countElements(Value tensor) {
  Dim count = product(shapeOf(tensor));
  if (auto extents = getCacheExtents(tensor.getParentRegion()->getParentOfType<func::FuncOp>()))
    return count.substituteSymbol(cache::room, extents->after)
        .substituteSymbol(cache::pastRoom, extents->before);
  return count;
}

Dim countBytes(OpKind op) {
  llvm::MapVector<Value, Dim> accessed;
  ArrayRef<Dim> domain = op.getDomain();
  auto addMatrix = [&](MatrixAttr matrix, const Dim &size) {
    accessed[op->getOperand(matrix.getOperand())] += countPlaces(matrix.getOffset(), domain) * size;
  };
  if (auto dot = dyn_cast<Product>(*op)) {
    addMatrix(dot.getA(), dot.getM() * dot.getColumnsOfA());
    if (ChainAttr chain = dot.getChainAttr())
      addMatrix(chain.getB(), chain.getDepth() * dot.getDepth());
    // Assume that the rows are in as many groups as possible.
    GroupsAttr groups = dot.getGroupsAttr();
    Dim columns = dot.getN() * (groups ? min(dot.getM(), groups.getCount()) : 1);
    for (MatrixAttr b : dot.getBs())
      addMatrix(b, dot.getDepth() * columns);
    if (BlocksAttr blocks = dot.getBlocksAttr()) {
      Dim perLine = ceilDiv(dot.getDepth(), blocks.getSize());
      if (blocks.getLeftScales())
        addMatrix(blocks.getLeftScales(), dot.getM() * perLine);
      for (MatrixAttr b : llvm::concat<const MatrixAttr>(blocks.getScales(), blocks.getZeros()))
        addMatrix(b, perLine * columns);
    }
  } else if (auto attention = dyn_cast<AttentionOp>(*op)) {
    addMatrix(attention.getQ(), attention.getQueries() * int64_t(attention.getDepth()));
    addMatrix(attention.getK(), attention.getKeys() * int64_t(attention.getDepth()));
    addMatrix(attention.getV(), attention.getKeys() * attention.getValueSize());
  } else if (isa<RecurrenceOp, FourierOp>(*op)) {
    for (Value operand : {op->getOperands().front(), op->getOperands().back()})
      accessed[operand] = countElements(operand);
  }
  auto addAccess = [&](Value tensor, const Address &address) {
    accessed[tensor] += address.extra ? product(domain) : countPlaces(address.offset, domain);
  };
  for (LoadOp load : op.getBody()->getOps<LoadOp>())
    addAccess(op->getOperand(load.getTensor()), load.getAddress());
  for (StoreOp store : op.getBody()->getOps<StoreOp>())
    addAccess(op->getResult(store.getTensor()), store.getAddress());

  Dim bits;
  for (const auto &[tensor, count] : accessed)
    bits += min(count, countElements(tensor)) * getStorageBits(elementTypeOf(tensor));
  return floorDiv(bits, 8);
}

} // namespace warpsmith::plan
