#include "passes/schedules/attention/AttentionProblem.h"

#include "dialects/graph/Caches.h"

using namespace mlir;

namespace warpsmith::schedules {

/// Such spans nearly always come from a causal mask that padding has been joined to.
static bool hasSpansByQuery(graph::AttentionOp op) {
  return op.getSpans() && op.getSpansAttr().getOffset().dependsOn(op.getBatch().size());
}

AttentionProblem::AttentionProblem(const Problem &given, tile::CopyEngine engine)
    : Results(given), op(cast<graph::AttentionOp>(given.op.getOperation())),
      q(Matrix::of(op, op.getQ(), op.getQueries(), op.getDepth())),
      k(Matrix::of(op, op.getK(), graph::boundOnHost(op.getKeys()), op.getDepth())),
      v(Matrix::of(op, op.getV(), graph::boundOnHost(op.getKeys()), op.getValueSize())),
      sources{engine} {
  for (auto [name, matrix] : {std::pair("Q", &q), {"K", &k}, {"V", &v}})
    sources.choose(*this, *matrix, name);

  if (op.getSequences()) {
    storesWithTma = false;
    if (engine == tile::CopyEngine::Tma)
      sources.whyIllegal = "a tensor map cannot end at the last row of a sequence";
  }

  constexpr int mostSharing = 128;
  int64_t heads = op.getBatch().empty() ? 1 : op.getBatch().back().knownDivisor();
  for (int count = std::min<int64_t>(heads, mostSharing); count > sharingHeads; --count)
    if (heads % count == 0 && isSharedBy(count))
      sharingHeads = count;

  for (const Dim &guard : op.getGuards())
    diagonals += guard.dependsOn(op.getBatch().size());
  diagonals = std::max<int>(diagonals, hasSpansByQuery(op));

  if (Block *score = op.getScore()) {
    for (Operation &scalar : *score) {
      scoreInstructions += instructionsOf(scalar);
      scoreLoads += isa<graph::LoadOp>(scalar);
    }
  }
}

bool AttentionProblem::isSharedBy(int heads) const {
  Dims domain(op.getDomain());
  unsigned head = op.getBatch().size() - 1, member = domain.size();
  domain[head] = floorDiv(domain[head], heads);
  domain.push_back(heads);

  Dims offsets{k.offset, v.offset};
  for (graph::PlaceAttr place : {op.getValidAttr(), op.getSpansAttr(), op.getModerateAttr()})
    if (place)
      offsets.push_back(place.getOffset());
  return llvm::none_of(offsets, [&](const Dim &offset) {
    Dim split =
        offset.substituteCoordinate(head, heads * Dim::coordinate(head) + Dim::coordinate(member));
    return ranges.withDomain(domain).simplify(split).dependsOn(member);
  });
}

double AttentionProblem::queryScale() const {
  return elementBytes() == 4 ? std::exp2(std::min(ilogb(op.getScale()), 0)) : 1;
}

Dims AttentionProblem::guardsAt(const Dim &query, int slope) const {
  Dims coordinates(op.getBatch().size()), found;
  coordinates.append({query, 0});
  for (const Dim &guard : op.getGuards())
    if (guard.strideAlong(coordinates.size() - 1) == Dim(slope))
      found.push_back(guard.substituteCoordinates(coordinates));
  return found;
}

Dim AttentionProblem::firstKey(const Dim &query, Dim limit) const {
  for (const Dim &guard : guardsAt(query, 1))
    limit = max(limit, -guard);
  return limit;
}

Dim AttentionProblem::endKey(const Dim &query, Dim limit) const {
  for (const Dim &guard : guardsAt(query, -1))
    limit = min(limit, guard + 1);
  return limit;
}

Dim AttentionProblem::hasKeys() const {
  // Without queries nothing is launched.
  if (ranges.provablyLessOrEqual(min(op.getQueries(), 1), op.getKeys()) ||
      ranges.provablyLessOrEqual(op.getQueries(), op.getKeys()))
    return 1;
  return min(op.getKeys(), 1);
}

bool AttentionProblem::mayHaveBias() const {
  if (!op.getSpans())
    return op.getScore();
  return !op.getBatch().empty() &&
         op.getSpansAttr().getOffset().dependsOn(op.getBatch().size() - 1);
}

/// A symbol stands for queries, for further keys or for a batch, according to where it occurs.
Scenario AttentionProblem::scenario(int64_t queries, int64_t batch, int64_t cached) const {
  auto ofQueries = op.getQueries().symbols(), ofKeys = op.getKeys().symbols();
  auto valueOf = [&](const Dim &extent) {
    return extent
        .evaluate([&](llvm::StringRef symbol) {
          int64_t guess = llvm::is_contained(ofQueries, symbol) ? queries
                          : llvm::is_contained(ofKeys, symbol)  ? std::max(cached, queries)
                                                                : batch;
          Interval range = ranges.getSymbol(symbol);
          return std::clamp(guess, range.lo, range.hi);
        })
        .value_or(1);
  };
  auto atLeastOne = [&](const Dim &extent) { return std::max<int64_t>(valueOf(extent), 1); };
  Scenario sizes{atLeastOne(product(op.getBatch())), queries, atLeastOne(op.getKeys()), 0, 0};
  constexpr int samples = 5;
  for (int sample = 0; sample < samples; ++sample) {
    Dim query = (queries - 1) * sample / (samples - 1);
    Dim end = op.getKeys() - (hasSpansByQuery(op) ? queries - 1 - query : 0);
    double live = atLeastOne(endKey(query, end) - firstKey(query));
    sizes.meanLiveKeys += live / samples;
    sizes.mostLiveKeys = std::max(sizes.mostLiveKeys, live);
  }
  return sizes;
}

/// Each sequence counts as a batch entry. Over pages, few queries are one token for each of as many
/// sequences. Otherwise a larger `batch` stands for shorter sequences.
Scenario AttentionProblem::raggedScenario(int64_t queries, int64_t batch, int64_t cached) const {
  constexpr int64_t mostDecoded = 256, shortest = 64, longest = 2048;
  bool decodes = op.getPages() && queries <= mostDecoded;
  int64_t each = decodes ? 1 : std::min(queries, std::max(longest / batch, shortest));
  int64_t keys = op.getPages() ? std::max(cached, each) : each;
  keys = std::clamp<int64_t>(ranges.bounds(op.getKeys()).hi, 1, keys);
  int64_t heads = std::max<int64_t>(typical(product(op.getBatch())), 1) * (queries / each);
  double unseen = op.getGuards().empty() ? 0 : std::min(each, keys) / 2;
  return {heads, each, keys, keys - unseen, double(keys)};
}

ArrayRef<Scenario> AttentionProblem::scenariosFor(int64_t queries) const {
  SmallVector<Scenario> &found = scenarios[queries];
  if (!found.empty())
    return found;
  // A few queries are decoding, which goes on as the cache grows.
  constexpr int64_t fewQueries = 16;
  SmallVector<int64_t> caches{256, 4096};
  if (queries <= fewQueries)
    caches.push_back(32768);
  for (int64_t batch : {1, 4, 32})
    for (int64_t cached : caches)
      if (Scenario sizes = op.getSequences() ? raggedScenario(queries, batch, cached)
                                             : scenario(queries, batch, cached);
          !llvm::is_contained(found, sizes))
        found.push_back(sizes);
  return found;
}

} // namespace warpsmith::schedules
