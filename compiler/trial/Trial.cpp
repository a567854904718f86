#include "compiler/trial/Trial.h"

#include "compiler/trial/Operands.h"
#include "compiler/trial/TrialSizes.h"
#include "support/Parallel.h"

#include <random>

using namespace mlir;

namespace warpsmith::trial {

/// One row from each of equal stretches, so that errors that fill a few tiles are still met.
static std::vector<int64_t> sampleRows(graph::OpKind op, const graph::SymbolValues &symbols) {
  constexpr int64_t work = 1 << 25, elements = 1 << 16, fewest = 16;
  int64_t total = valueOf(product(op.getDomain().drop_back()), symbols);
  int64_t length = valueOf(op.getDomain().back(), symbols);
  int64_t affordable = std::min(work / (workPerRow(op, symbols) + 1), elements / (length + 1));
  int64_t count = std::min(total, std::max(affordable, fewest));
  std::mt19937_64 engine;
  std::vector<int64_t> rows;
  for (int64_t i = 0; i < count; ++i) {
    int64_t first = i * total / count, end = (i + 1) * total / count;
    rows.push_back(i == 0 ? 0 : i == count - 1 ? total - 1 : first + engine() % (end - first));
  }
  return rows;
}

FailureOr<Trial> Trial::prepare(graph::OpKind op, const graph::SymbolValues &symbols) {
  constexpr size_t mostShares = 16;
  FailureOr<std::vector<Operand>> operands = drawOperands(op, symbols);
  if (failed(operands))
    return failure();
  auto arrays = llvm::map_to_vector(*operands, [](const Operand &each) { return &each.array; });

  std::vector<int64_t> rows = sampleRows(op, symbols);
  std::vector<FailureOr<std::vector<graph::Store>>> shares(std::min(rows.size(), mostShares));
  parallelFor(shares.size(), [&](size_t share) {
    size_t first = share * rows.size() / shares.size();
    size_t end = (share + 1) * rows.size() / shares.size();
    shares[share] =
        graph::evaluateRows(op, arrays, symbols, ArrayRef(rows).slice(first, end - first));
  });
  std::vector<graph::Store> stores;
  for (const auto &share : shares) {
    if (failed(share))
      return failure();
    llvm::append_range(stores, *share);
  }
  llvm::sort(stores, [](const auto &a, const auto &b) { return a.offset < b.offset; });

  Trial trial{op, symbols};
  for (Operand &operand : *operands)
    trial.operands.push_back(std::move(operand.bytes));
  for (Value result : op->getResults())
    trial.expected.push_back({.values = {graph::elementTypeOf(result), {0}}});
  for (const graph::Store &store : stores) {
    Sample &sample = trial.expected[store.result];
    sample.offsets.push_back(store.offset);
    sample.values.elements.push_back(store.value);
    ++sample.values.shape.front();
  }
  return trial;
}

} // namespace warpsmith::trial
