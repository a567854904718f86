#include "dialects/graph/Phases.h"

#include "llvm/ADT/Sequence.h"

namespace warpsmith::graph {

Dim lookUpByPhase(llvm::ArrayRef<int64_t> values, unsigned coordinate) {
  Dim phase = Dim::coordinate(coordinate), value = values.front();
  int64_t count = std::ssize(values);
  for (int64_t next = 1; next < count; ++next)
    if (int64_t step = values[next] - values[next - 1])
      value += step * (count == 2 ? phase : floorDiv(phase + count - next, count));
  return value;
}

llvm::SmallVector<int64_t> getInterleaving(int64_t batchRank, int64_t spatialRank) {
  llvm::SmallVector<int64_t> order = llvm::to_vector(llvm::seq(batchRank));
  int64_t images = batchRank + spatialRank;
  order.push_back(images);
  for (int64_t axis = 0; axis < spatialRank; ++axis)
    order.append({images + 1 + axis, batchRank + axis});
  order.push_back(images + spatialRank + 1);
  return order;
}

} // namespace warpsmith::graph
