#include "passes/schedules/parts/Results.h"

#include "arch-tables/Costs.h"
#include "dialects/graph/Moments.h"
#include "dialects/graph/RowStatistics.h"

using namespace mlir;

namespace warpsmith::schedules {

int instructionsOf(Operation &op) {
  if (isa<arith::ConstantOp, graph::LoadOp>(op))
    return 0;
  if (auto store = dyn_cast<graph::StoreOp>(op); store && store.getMoment())
    return 2;
  // Special functions run at a quarter of the rate of arithmetic, or less.
  return isa<math::MathDialect>(op.getDialect()) || isa<arith::DivFOp>(op) ? 4 : 1;
}

bool hasStagedType(graph::StoreOp store) {
  Type element = store.getTensorType().getElementType();
  unsigned bits = element.getIntOrFloatBitWidth();
  return bits == 16 || bits == 32 || element.isInteger(8);
}

static double shareOfColumns(graph::OpKind op, graph::StoreOp store) {
  std::optional<int64_t> columns = op.getDomain().back().getConstant();
  Window window(op, store);
  if (!columns || *columns == 0)
    return 1;
  return std::clamp(1.0 * (window.end.value_or(*columns) - window.first.value_or(0)) / *columns,
                    0.0, 1.0);
}

/// The number of columns after which a load reads the same elements again, or 0.
static int periodOf(graph::LoadOp load, unsigned n) {
  Dims expressions = graph::getExpressions(load);
  for (int period : {32, 64}) {
    auto repeats = [&](const Dim &dim) {
      return dim.substituteCoordinate(n, Dim::coordinate(n) + period) == dim;
    };
    if (load.getOffset().dependsOn(n) && llvm::all_of(expressions, repeats))
      return period;
  }
  return 0;
}

/// Whether the load is that of an integer convolution's sums by kind of window. Most rows read the
/// same few, which stay in L1.
static bool readsBorderSums(graph::OpKind op, graph::LoadOp load, const Ranges &ranges) {
  auto product = dyn_cast<graph::Product>(*op);
  graph::TensorType table = load.getTensorType();
  return product && product.multipliesBytes() && product.getA().getWindow() &&
         table.getElementType().isInteger(32) &&
         load.getOffset().dependsOn(op.getDomain().size() - 1) &&
         table.getNumElements().getConstant().value_or(INT64_MAX) <
             ranges.bounds(warpsmith::product(op.getDomain())).hi;
}

/// The length of the runs in which TMA can do all stores, if any of them has a window; or 0.
static int findTmaRun(const Results &results) {
  auto stores = results.op.getBody()->getOps<graph::StoreOp>();
  auto product = dyn_cast<graph::Product>(*results.op);
  auto isWindowed = [](graph::StoreOp store) { return !store.getGuards().empty(); };
  if (!results.target.has(Feature::Tma) || !product || product.getGroupsAttr() ||
      results.reducesRows || !results.moments.empty() || llvm::none_of(stores, isWindowed))
    return 0;
  int length = 0;
  for (graph::StoreOp store : stores) {
    if (results.afterLeadingSums.contains(store))
      continue;
    std::optional<ColumnRuns> runs = ColumnRuns::of(results.op, store, results.ranges);
    if (!runs || !hasStagedType(store))
      return 0;
    length = std::gcd(length, runs->length);
  }
  return length;
}

static void findLeadingSums(Results &results, const graph::RowUniformity &uniformity) {
  // What needs another reduction must wait for the accumulators.
  DenseSet<Operation *> late;
  for (Operation &scalar : *results.op.getBody()) {
    auto follows = [&](const auto &ops) {
      return llvm::any_of(scalar.getOperands(),
                          [&](Value operand) { return ops.contains(operand.getDefiningOp()); });
    };
    if (int terms = graph::countLeadingTerms(&scalar)) {
      results.leadingSums.push_back(cast<graph::RowReduceOp>(scalar));
      results.leadingTerms += terms;
      results.afterLeadingSums.insert(&scalar);
    } else if (isa<graph::RowReduceOp>(scalar) || follows(late)) {
      late.insert(&scalar);
    } else if (uniformity.isRowUniform(&scalar) && follows(results.afterLeadingSums)) {
      results.afterLeadingSums.insert(&scalar);
    }
  }
}

Results::Results(const Problem &problem)
    : Problem(problem), moments(graph::getMomentStores(*op.getBody())),
      storesWithTma(problem.target.has(Feature::Tma)) {
  ranges = ranges.withDomain(op.getDomain());
  graph::RowUniformity uniformity(problem.op);
  constexpr double typicalTileColumns = 128;
  double loaded = 0, stored = 0;
  unsigned m = op.getDomain().size() - 2;
  findLeadingSums(*this, uniformity);
  for (Operation &scalar : *op.getBody()) {
    if (llvm::any_of(scalar.getUsers(), graph::countLeadingTerms))
      continue;
    if (auto reduce = dyn_cast<graph::RowReduceOp>(scalar); reduce && reduce.getSegment())
      segments.insert(reduce.getSegment());
    else if (reduce && !afterLeadingSums.contains(reduce))
      reducesRows = true;
    if (uniformity.isRowUniform(&scalar) || scalar.hasAttr(graph::statisticAttr))
      continue;
    epilogueInstructions += instructionsOf(scalar);
    if (auto load = dyn_cast<graph::LoadOp>(scalar);
        load && (load.getOffset().dependsOn(m) || load.getExtra())) {
      int own = periodOf(load, m + 1);
      period = std::max(period, own);
      double share = own ? own / typicalTileColumns : 1;
      if (readsBorderSums(op, load, ranges))
        share = card.costs->matmul.borderSums;
      if (load.getOffset().dependsOn(m))
        loaded += Memory::operand(op, load.getTensor()).elementBytes() * share;
    }
    if (auto store = dyn_cast<graph::StoreOp>(scalar); store && !store.getMoment()) {
      int bytes = Memory::result(op, store.getTensor()).elementBytes();
      stored += bytes * shareOfColumns(op, store);
      storesNibbles |= Memory::result(op, store.getTensor()).elementBits() < 8;
      widestResultBytes = std::clamp(bytes, widestResultBytes, 4);
      std::optional<Matrix> result = Matrix::stored(op, store);
      storesWithTma &= result && hasStagedType(store) && result->whyNoTensorMap(ranges).empty() &&
                       op.getDomain().back().knownDivisor() * bytes % 16 == 0;
    }
  }
  tmaRun = findTmaRun(*this);
  loadedBytes = int(std::lround(loaded));
  storedBytes = int(std::lround(stored));
}

/// A segment that crosses warps is reduced as a whole row would be, so it is a slab of its own.
int Results::slabColumns(const tile::Layout &layout, int wanted) const {
  if (segments.empty())
    return period && period % layout.threadSpan().column == 0 ? period : wanted;
  int longest = *segments.begin();
  return layout.keepsSegmentsInWarps(longest) ? llvm::alignTo(wanted, longest) : longest;
}

int Results::tmaColumns(const tile::Layout &layout) const {
  int columns = std::gcd(tmaRun, layout.shape().column);
  bool fits = tmaRun && columns >= 16 && columns % layout.threadSpan().column == 0 &&
              (segments.empty() || columns % *segments.begin() == 0);
  return fits ? columns : 0;
}

bool Results::canStoreFrom(const tile::Layout &layout) const {
  if (storesNibbles && layout.runLength(tile::Axis::Column) % 2)
    return false;
  tile::Point whole = layout.shape();
  return llvm::all_of(segments, [&](int length) {
    return layout.keepsSegmentsInWarps(length) ||
           (length == *segments.begin() && !reducesRows && whole.column % length == 0 &&
            layout.window({whole.row, length}).shape().column == length);
  });
}

} // namespace warpsmith::schedules
