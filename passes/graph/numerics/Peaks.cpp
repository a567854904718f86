#include "passes/graph/numerics/Peaks.h"

#include "dialects/graph/Caches.h"
#include "dialects/graph/Constants.h"
#include "dialects/graph/evaluate/Array.h"
#include "passes/graph/rewrite/Accesses.h"

#include "mlir/IR/Matchers.h"

#include <cmath>

using namespace mlir;

namespace warpsmith::graph {

static constexpr double unbounded = INFINITY;
/// What roundings may add to a sum or to a stored value.
static constexpr double margin = 1.01;

static double multiply(double a, double b) { return a == 0 || b == 0 ? 0 : a * b; }

static double largestOf(Type type) {
  auto real = dyn_cast<FloatType>(type);
  return real ? APFloat::getLargest(real.getFloatSemantics()).convertToDouble() : unbounded;
}

/// The magnitude of each element of a constant of 16-bit floats, by a table, since weights are
/// large.
static auto readMagnitudes(ConstantOp constant) {
  static const auto tables = [context = constant.getContext()] {
    std::array<std::vector<float>, 2> both;
    for (uint64_t bits = 0; bits < 1 << 16; ++bits) {
      both[0].push_back(float(std::abs(fromBits(Float16Type::get(context), bits).real)));
      both[1].push_back(float(std::abs(fromBits(BFloat16Type::get(context), bits).real)));
    }
    return both;
  }();
  return [&table = tables[elementTypeOf(constant).isBF16()],
          bytes = getBytes(constant)](int64_t index) { return table[loadBits(bytes, index, 16)]; };
}

/// The greatest sum of magnitudes down a column of a constant matrix of 16-bit floats.
static std::optional<double> findColumnNorm(Product op, MatrixAttr matrix) {
  auto weights = tensorOf(op, matrix).getDefiningOp<ConstantOp>();
  Dims layout{op.getDepth(), op.getN(), matrix.getOffset(), matrix.getRowStride(),
              matrix.getColumnStride()};
  if (!weights || !hasData(weights) || !elementTypeOf(weights).isFloat(16) ||
      !llvm::all_of(layout, std::mem_fn(&Dim::isConstant)))
    return std::nullopt;
  auto at = [&](size_t field) { return layout[field].constantTerm(); };
  auto magnitude = readMagnitudes(weights);
  // A few columns at a time suit the cache whichever axis is contiguous.
  constexpr int64_t width = 32;
  int64_t depth = at(0), columns = at(1), offset = at(2), down = at(3), across = at(4);
  double norm = 0;
  for (int64_t first = 0; first < columns; first += width) {
    std::array<double, width> sums{};
    for (int64_t row = 0; row < depth; ++row)
      for (int64_t column = first; column < std::min(first + width, columns); ++column)
        sums[column - first] += magnitude(offset + row * down + column * across);
    // A column with a NaN or an infinity gives no finite sum.
    for (double sum : sums)
      norm = std::isfinite(sum) ? std::max(norm, sum) : norm;
  }
  return norm;
}

/// Whether `terms` are squares, or sums of them, and among them is that of `x` unless it is null.
static bool addsSquareOf(Value terms, Value x) {
  if (auto sum = terms.getDefiningOp<arith::AddFOp>())
    return (addsSquareOf(sum.getLhs(), x) && addsSquareOf(sum.getRhs(), {})) ||
           (x && addsSquareOf(sum.getLhs(), {}) && addsSquareOf(sum.getRhs(), x));
  auto square = terms.getDefiningOp<arith::MulFOp>();
  return square && square.getLhs() == square.getRhs() && (!x || square.getLhs() == x);
}

/// `n`, if `root` is `sqrt(sum(x * x) / n + epsilon)`. Then `x / root` is at most `sqrt(n)`.
static std::optional<double> matchDeviation(Value root, Value x) {
  APFloat epsilon(0.0f), count(0.0f);
  auto sqrt = root.getDefiningOp<math::SqrtOp>();
  auto padded = sqrt ? sqrt.getOperand().getDefiningOp<arith::AddFOp>() : nullptr;
  auto mean = padded ? padded.getLhs().getDefiningOp<arith::DivFOp>() : nullptr;
  auto sum = mean ? mean.getLhs().getDefiningOp<RowReduceOp>() : nullptr;
  if (!sum || sum.getKind() != ReduceKind::Sum || !addsSquareOf(sum.getValue(), x) ||
      !matchPattern(padded.getRhs(), m_ConstantFloat(&epsilon)) || !epsilon.isNormal() ||
      epsilon.isNegative() || !matchPattern(mean.getRhs(), m_ConstantFloat(&count)) ||
      count.isNegative())
    return std::nullopt;
  return count.convertToDouble();
}

/// The same, for `x * (1 / root)`.
static std::optional<double> matchInverseDeviation(Value inverse, Value x) {
  auto quotient = inverse.getDefiningOp<arith::DivFOp>();
  return quotient && matchPattern(quotient.getLhs(), m_OneFloat())
             ? matchDeviation(quotient.getRhs(), x)
             : std::nullopt;
}

/// The least magnitude of a divisor that is a constant, or a sigmoid's `1 + exp(x)`.
static double leastOf(Value divisor) {
  if (APFloat known(0.0f); matchPattern(divisor, m_ConstantFloat(&known)))
    return std::abs(known.convertToDouble());
  auto sum = divisor.getDefiningOp<arith::AddFOp>();
  for (unsigned side = 0; sum && side < 2; ++side)
    if (sum.getOperand(side).getDefiningOp<math::ExpOp>() &&
        matchPattern(sum.getOperand(1 - side), m_OneFloat()))
      return 1;
  return 0;
}

double Peaks::of(Value scalar) const { return peaks.lookup_or(scalar, unbounded); }

double Peaks::ofTensor(Value tensor) {
  auto [known, isNew] = peaks.try_emplace(tensor, largestOf(elementTypeOf(tensor)));
  auto constant = tensor.getDefiningOp<ConstantOp>();
  if (isNew && constant && hasData(constant) && isa<FloatType>(elementTypeOf(tensor)) &&
      constant.getValue().getNumElements() <= mostElements) {
    known->second = 0;
    for (Scalar element : Array::of(constant).elements)
      if (std::isfinite(element.real))
        known->second = std::max(known->second, std::abs(element.real));
  }
  return known->second;
}

double Peaks::ofSums(Product op, double left) {
  double peak = 0;
  for (MatrixAttr right : op.getBs()) {
    bool isWorthReading = !op.isQuantized() && !op.getFactorType().isInteger() &&
                          left < largestOf(op.getFactorType());
    std::optional<double> norm = isWorthReading ? findColumnNorm(op, right) : std::nullopt;
    peak = std::max(peak, norm ? margin * multiply(left, *norm) : unbounded);
  }
  return peak;
}

/// A finite result may come from an infinite operand, as in `max(-inf, x)`, `1 / inf` or
/// `tanh(inf)`, and each of these bounds holds then too.
double Peaks::ofScalar(Operation *op) {
  auto operand = [&](unsigned index) { return of(op->getOperand(index)); };
  return TypeSwitch<Operation *, double>(op)
      .Case([&](LoadOp load) { return ofTensor(op->getParentOp()->getOperand(load.getTensor())); })
      .Case([](arith::ConstantFloatOp known) {
        return known.value().isFinite() ? std::abs(known.value().convertToDouble()) : 0;
      })
      .Case<arith::AddFOp, arith::SubFOp>([&](auto) { return operand(0) + operand(1); })
      .Case([&](arith::MulFOp product) {
        std::optional<double> count = matchInverseDeviation(product.getRhs(), product.getLhs());
        return count ? margin * std::sqrt(*count) : multiply(operand(0), operand(1));
      })
      .Case([&](arith::DivFOp quotient) {
        std::optional<double> count = matchDeviation(quotient.getRhs(), quotient.getLhs());
        return count ? margin * std::sqrt(*count)
                     : multiply(operand(0), 1 / leastOf(quotient.getRhs()));
      })
      .Case<arith::MaximumFOp, arith::MinimumFOp>(
          [&](auto) { return std::max(operand(0), operand(1)); })
      .Case([&](arith::SelectOp) { return std::max(operand(1), operand(2)); })
      .Case<arith::ExtFOp, arith::NegFOp, math::AbsFOp>([&](auto) { return operand(0); })
      .Case([&](arith::TruncFOp rounding) {
        return std::fmin(roundTo(rounding.getType(), ofReal(operand(0))).real,
                         largestOf(rounding.getType()));
      })
      .Case<math::CosOp, math::ErfOp, math::SinOp, math::TanhOp>([](auto) { return 1; })
      .Default([](auto) { return unbounded; });
}

void Peaks::add(Block &block, double argument) {
  for (Value scalar : block.getArguments())
    peaks[scalar] = isLogSumExp(scalar) ? unbounded : argument;
  for (Operation &op : block) {
    if (op.getNumResults() != 1 || !isa<FloatType>(op.getResult(0).getType()))
      continue;
    double peak = ofScalar(&op);
    peaks[op.getResult(0)] = peak;
  }
}

void Peaks::add(OpKind op) {
  auto ofMatrix = [&](MatrixAttr matrix) { return ofTensor(tensorOf(op, matrix)); };
  double argument = unbounded;
  if (auto product = dyn_cast<Product>(*op)) {
    double left = product.getChainAttr() ? unbounded : ofMatrix(product.getA());
    if (Block *prologue = product.getPrologue()) {
      add(*prologue, left);
      left = margin * of(prologue->getTerminator()->getOperand(0));
    }
    argument = ofSums(product, left);
  } else if (auto attention = dyn_cast<AttentionOp>(*op)) {
    // The output is a mean of rows of V.
    argument = std::min(margin * ofMatrix(attention.getV()), largestOf(attention.getFactorType()));
  }
  add(*op.getBody(), argument);

  // A result that shares its memory also holds what others stored.
  if (op.getTiedOperand(0) || op->hasAttr(appendsAttr))
    return;
  for (StoreOp store : op.getBody()->getOps<StoreOp>()) {
    Value result = op->getResult(store.getTensor());
    double peak = std::min(store.getMoment() ? unbounded : margin * of(store.getValue()),
                           largestOf(elementTypeOf(result)));
    peaks[result] = std::max(peaks.lookup(result), peak);
  }
}

} // namespace warpsmith::graph
