#include "passes/graph/refine/ScoreBounds.h"

#include "dialects/graph/Caches.h"
#include "dialects/graph/Constants.h"
#include "dialects/graph/evaluate/Array.h"
#include "passes/graph/norms/RowNorm.h"
#include "passes/graph/numerics/Peaks.h"
#include "passes/graph/rewrite/Accesses.h"
#include "support/Parallel.h"

#include <cmath>
#include <map>

using namespace mlir;

namespace warpsmith::graph {
namespace {

constexpr double unbounded = INFINITY;
/// What the roundings of a norm's result and of a projection's may add.
constexpr double margin = 1.02;

/// Whether the rows of a matrix are aligned runs of `length` elements.
bool hasAlignedRows(const Strided &matrix, int64_t length) {
  return matrix.columnStride == 1 && matrix.offset.knownDivisor() % length == 0 &&
         matrix.rowStride.knownDivisor() % length == 0;
}

/// A scalar's magnitude is at most `rest`, plus each accumulator's times its gain.
struct Linear {
  std::array<double, 2> gains{};
  double rest = 0;

  Linear operator+(const Linear &other) const {
    return {{gains[0] + other.gains[0], gains[1] + other.gains[1]}, rest + other.rest};
  }
  Linear operator*(double factor) const {
    return {{gains[0] * factor, gains[1] * factor}, rest * factor};
  }
};

/// Bounds the Euclidean length of each *head* of a product's result: an aligned run of its
/// elements.
class HeadLengths {
public:
  HeadLengths(Product op, int64_t size) : op(op), size(size) {
    for (Value operand : op->getOperands())
      if (auto table = operand.getDefiningOp<RowsOp>(); table && operand != tensorOf(op, op.getA()))
        peaks.add(cast<OpKind>(*table));
    peaks.add(op);
    analyzeEpilogue();
    findWeights();
  }

  double findLongest(unsigned result) {
    std::optional<std::vector<Head>> heads = findHeads(result);
    if (!heads)
      return unbounded;
    std::vector<double> lengths(heads->size());
    parallelFor(heads->size(), [&](size_t head) { lengths[head] = lengthOf((*heads)[head]); });
    double longest = 0;
    for (double length : lengths)
      longest = std::max(longest, std::isnan(length) ? unbounded : length);
    return margin * longest;
  }

private:
  /// The columns from which each stored scalar fills a head.
  using Head = llvm::SmallMapVector<Value, std::vector<int64_t>, 2>;

  struct Weights {
    ArrayRef<char> bytes;
    int64_t offset, columnStride;
    std::vector<int64_t> rows;
  };

  void analyzeEpilogue() {
    for (BlockArgument sum : op.getBody()->getArguments())
      bounds[sum].gains[sum.getArgNumber()] = 1;
    for (Operation &scalar : *op.getBody()) {
      if (scalar.getNumResults() != 1)
        continue;
      auto of = [&](unsigned operand) { return bounds.lookup(scalar.getOperand(operand)); };
      Linear bound{.rest = peaks.of(scalar.getResult(0))};
      if (isa<arith::AddFOp, arith::SubFOp>(scalar)) {
        bound = of(0) + of(1);
      } else if (isa<arith::NegFOp, arith::ExtFOp, arith::TruncFOp>(scalar)) {
        bound = of(0);
      } else if (auto product = dyn_cast<arith::MulFOp>(scalar)) {
        double left = peaks.of(product.getLhs()), right = peaks.of(product.getRhs());
        if (std::isfinite(std::min(left, right)))
          bound = of(left < right) * std::min(left, right);
      }
      bounds[scalar.getResult(0)] = bound;
    }
  }

  /// Leaves none unless the product multiplies the rows of a norm by constant floats.
  void findWeights() {
    MatrixAttr a = op.getA();
    auto left = dyn_cast<OpResult>(tensorOf(op, a));
    norm = left ? RowNorm::match(left) : std::nullopt;
    if (!norm || op.isQuantized() || op.getPrologue() || op.getGroupsAttr() || a.getWindow() ||
        op.getDepth() != norm->width ||
        !hasAlignedRows({a.getOffset(), a.getRowStride(), a.getColumnStride()}, norm->width))
      return;
    for (MatrixAttr b : op.getBs()) {
      auto constant = tensorOf(op, b).getDefiningOp<ConstantOp>();
      Dims numbers{b.getOffset(), b.getColumnStride(), b.getRowStride()};
      if (!constant || !hasData(constant) || !llvm::all_of(numbers, std::mem_fn(&Dim::isConstant)))
        return;
      weights.push_back({getBytes(constant), numbers[0].constantTerm(), numbers[1].constantTerm()});
      for (int64_t k = 0; k < norm->width; ++k)
        weights.back().rows.push_back(k * numbers[2].constantTerm());
    }
  }

  /// Nothing unless each head of the result is filled from a single row of the product.
  std::optional<std::vector<Head>> findHeads(unsigned result) {
    unsigned axis = op.getDomain().size() - 1;
    auto precedes = [](const Dim &a, const Dim &b) { return Dim::compare(a, b) < 0; };
    std::map<Dim, size_t, decltype(precedes)> numbers;
    std::vector<Head> heads;
    std::vector<int64_t> counts;
    for (StoreOp store : op.getBody()->getOps<StoreOp>()) {
      if (store.getTensor() != result)
        continue;
      if (store.getNumOperands() > 1 || store.getMoment() || !store.getOffset().dependsOn(axis))
        return std::nullopt;
      for (int64_t column = 0; column < op.getN().constantTerm(); ++column) {
        auto here = [&](const Dim &dim) { return dim.substituteCoordinate(axis, column); };
        Dims guards = llvm::map_to_vector(store.getGuards(), here);
        if (!llvm::all_of(guards, std::mem_fn(&Dim::isConstant)))
          return std::nullopt;
        if (llvm::any_of(guards, [](const Dim &guard) { return guard.constantTerm() < 0; }))
          continue;
        auto [place, isNew] =
            numbers.try_emplace(floorDiv(here(store.getOffset()), size), heads.size());
        heads.resize(numbers.size());
        counts.resize(numbers.size());
        heads[place->second][store.getValue()].push_back(column);
        ++counts[place->second];
      }
    }
    // No element is stored twice, so a head with so many has no others.
    if (llvm::any_of(counts, [&](int64_t count) { return count != size; }))
      return std::nullopt;
    return heads;
  }

  double lengthOf(const Head &head) const {
    std::map<std::pair<size_t, std::vector<int64_t>>, double> known;
    double squares = 0;
    for (const auto &[value, columns] : head) {
      Linear bound = bounds.lookup(value);
      double length = bound.rest * std::sqrt(double(columns.size()));
      for (auto [factor, gain] : llvm::enumerate(bound.gains)) {
        if (gain == 0)
          continue;
        auto [place, isNew] = known.try_emplace({factor, columns}, unbounded);
        if (isNew && factor < weights.size())
          place->second = lengthOfSums(weights[factor], columns);
        length += gain * place->second;
      }
      squares += length * length;
    }
    return std::sqrt(squares);
  }

  /// A normalised row is no longer than the root of its width. The square of the most that a matrix
  /// stretches it is an eigenvalue of the Gram matrix, and so at most that matrix's own length.
  double lengthOfSums(const Weights &matrix, ArrayRef<int64_t> columns) const {
    size_t count = columns.size();
    std::vector<double> scaled(norm->width * count), gram(count * count);
    double shifts = 0;
    for (auto [index, column] : llvm::enumerate(columns)) {
      Array own = Array::gather(norm->type, matrix.bytes,
                                matrix.offset + column * matrix.columnStride, matrix.rows);
      double shift = 0;
      for (auto [k, weight] : llvm::enumerate(own.elements)) {
        scaled[k * count + index] = weight.real * norm->scale[k];
        shift += weight.real * norm->shift[k];
      }
      shifts += shift * shift;
    }
    for (const double *row = scaled.data(); row != scaled.data() + scaled.size(); row += count)
      for (size_t i = 0; i < count; ++i)
        for (size_t j = 0; j <= i; ++j)
          gram[i * count + j] += row[i] * row[j];
    double squares = 0;
    for (auto [index, element] : llvm::enumerate(gram))
      squares += element * element * (index % (count + 1) ? 2 : 1);
    return std::sqrt(std::sqrt(squares) * double(norm->width)) + std::sqrt(shifts);
  }

  Product op;
  int64_t size;
  /// A rotary table has an element for each position.
  Peaks peaks{/*mostElements=*/1 << 22};
  DenseMap<Value, Linear> bounds;
  std::optional<RowNorm> norm;
  SmallVector<Weights, 2> weights;
};

double findLongestHead(Value tensor, int64_t size) {
  auto op = tensor.getDefiningOp<Product>();
  if (!op || !op.getN().isConstant() || getAppendedTo(cast<OpResult>(tensor)))
    return unbounded;
  return HeadLengths(op, size).findLongest(cast<OpResult>(tensor).getResultNumber());
}

} // namespace

double findScoreBound(const Draft &attention) {
  int64_t size = attention.depth.constantTerm();
  const Draft::Matrix &q = attention.factors[0], &k = attention.factors[1];
  if (!hasAlignedRows(q, size) || !hasAlignedRows(k, size))
    return unbounded;
  double keys = findLongestHead(attention.operands[k.operand], size);
  if (std::isinf(keys))
    return unbounded;
  double queries =
      q.operand == k.operand ? keys : findLongestHead(attention.operands[q.operand], size);
  return std::isinf(queries) ? unbounded : attention.attention->scale * queries * keys;
}

} // namespace warpsmith::graph
