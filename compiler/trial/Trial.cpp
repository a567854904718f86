#include "compiler/trial/Trial.h"

#include "compiler/trial/Operands.h"
#include "compiler/trial/TrialSizes.h"
#include "dialects/graph/Caches.h"
#include "support/Error.h"
#include "support/Parallel.h"

#include <random>
#include <thread>

using namespace mlir;

namespace warpsmith::trial {

static std::optional<graph::ReduceKind> combinerOf(graph::OpKind op) {
  return (*op.getBody()->getOps<graph::StoreOp>().begin()).getCombine();
}

/// Samples one row from each of equal stretches, so that an error in a few tiles is still found.
static std::vector<int64_t> sampleRows(graph::OpKind op, const graph::SymbolValues &symbols) {
  constexpr int64_t work = 1 << 25, elements = 1 << 16, fewest = 16;
  int64_t total = valueOf(product(op.getDomain().drop_back()), symbols);
  int64_t length = valueOf(op.getDomain().back(), symbols);
  int64_t affordable = std::min(work / (workPerRow(op, symbols) + 1), elements / (length + 1));
  // Any row may add to what another one stores.
  int64_t count = combinerOf(op) ? total : std::min(total, std::max(affordable, fewest));
  std::mt19937_64 engine;
  std::vector<int64_t> rows;
  for (int64_t i = 0; i < count; ++i) {
    int64_t first = i * total / count, end = (i + 1) * total / count;
    rows.push_back(i == 0 ? 0 : i == count - 1 ? total - 1 : first + engine() % (end - first));
  }
  return rows;
}

/// The final value of each element of `old` that the sorted `stores` are combined with.
static std::vector<graph::Store> combineStores(graph::ReduceKind kind, const graph::Array &old,
                                               ArrayRef<graph::Store> stores) {
  std::vector<graph::Store> finals;
  for (const graph::Store &store : stores) {
    if (finals.empty() || finals.back().offset != store.offset)
      finals.push_back({store.result, store.offset, old.elements[store.offset]});
    finals.back().value = graph::update(kind, old.elementType, finals.back().value, store.value);
  }
  return finals;
}

/// Whether every row of the op stores as many elements of the result.
static bool storesEvenly(graph::OpKind op, OpResult result) {
  auto isSameInAllRows = [&](const Dim &guard) {
    return !guard.substituteCoordinate(op.getDomain().size() - 1, 0).hasCoordinates();
  };
  return llvm::all_of(op.getBody()->getOps<graph::StoreOp>(), [&](graph::StoreOp store) {
    return store.getTensor() != result.getResultNumber() ||
           (store->getNumOperands() == 1 && llvm::all_of(store.getGuards(), isSameInAllRows));
  });
}

/// Runs `evaluate`, and keeps its diagnostics from the user. Other threads' pass through.
template <typename Evaluate>
static auto quietly(graph::OpKind op, std::string &complaint, Evaluate evaluate) {
  ScopedDiagnosticHandler handler(op.getContext(),
                                  [&, own = std::this_thread::get_id()](Diagnostic &diagnostic) {
                                    if (own != std::this_thread::get_id())
                                      return failure();
                                    complaint = diagnostic.str();
                                    return success();
                                  });
  return evaluate();
}

static FailureOr<Trial> tryStyle(graph::OpKind op, const graph::SymbolValues &symbols, Style style,
                                 std::string &complaint) {
  constexpr size_t mostShares = 16;
  FailureOr<std::vector<Operand>> operands =
      quietly(op, complaint, [&] { return drawOperands(op, symbols, style); });
  if (failed(operands))
    return failure();
  auto arrays = llvm::map_to_vector(*operands, [](const Operand &each) { return &each.array; });

  std::vector<int64_t> rows = sampleRows(op, symbols);
  std::vector<FailureOr<std::vector<graph::Store>>> shares(std::min(rows.size(), mostShares));
  std::vector<std::string> complaints(shares.size());
  parallelFor(shares.size(), [&](size_t share) {
    size_t first = share * rows.size() / shares.size();
    size_t end = (share + 1) * rows.size() / shares.size();
    shares[share] = quietly(op, complaints[share], [&] {
      return graph::evaluateRows(op, arrays, symbols, ArrayRef(rows).slice(first, end - first));
    });
  });
  std::vector<graph::Store> stores;
  for (auto [share, text] : llvm::zip_equal(shares, complaints)) {
    if (failed(share)) {
      complaint = text;
      return failure();
    }
    llvm::append_range(stores, *share);
  }
  llvm::sort(stores, [](const auto &a, const auto &b) { return a.offset < b.offset; });
  if (std::optional<graph::ReduceKind> kind = combinerOf(op))
    stores = combineStores(*kind, *arrays.front(), stores);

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
  for (auto [result, sample] : llvm::zip_equal(op->getResults(), trial.expected))
    if (graph::getAppendedTo(result) && !rows.empty() && storesEvenly(op, result))
      sample.ownElements = std::ssize(sample.offsets) / std::ssize(rows) *
                           valueOf(product(op.getDomain().drop_back()), symbols);
  return trial;
}

/// The least substance of any of its results.
static double substanceOf(const Trial &trial) {
  double least = 1;
  for (const Sample &sample : trial.expected)
    if (!sample.offsets.empty())
      least = std::min(least, substanceOf(sample.values, sample.values.elementType));
  return least;
}

Trial Trial::prepare(graph::OpKind op, const graph::SymbolValues &symbols) {
  std::optional<Trial> best;
  std::string complaint;
  for (std::optional<Spread> floats : spreadsToTry) {
    for (Integers integers : {Integers::FromZero, Integers::FromOne, Integers::Alternating,
                              Integers::Ones, Integers::Zeros}) {
      FailureOr<Trial> trial = tryStyle(op, symbols, {floats, integers}, complaint);
      if (failed(trial))
        continue;
      if (substanceOf(*trial) >= enoughSubstance)
        return std::move(*trial);
      if (!best || substanceOf(*trial) > substanceOf(*best))
        best = std::move(*trial);
      break;
    }
  }
  if (!best)
    refuse("the op faults on all the operands that were tried: {}", complaint);
  // With an empty dimension, a mean or a maximum is correctly NaN or infinite.
  if (substanceOf(*best) == 0 &&
      !llvm::is_contained(llvm::make_second_range(ownSymbols(op, symbols)), 0))
    refuse("a result of the op is all NaN or infinite on all the operands that were tried");
  return std::move(*best);
}

} // namespace warpsmith::trial
