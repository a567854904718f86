#include "passes/graph/norms/RowNorm.h"

#include "dialects/graph/Constants.h"
#include "dialects/graph/Decisions.h"
#include "dialects/graph/evaluate/Array.h"
#include "passes/graph/rewrite/Accesses.h"
#include "passes/graph/rewrite/IndexMaps.h"

#include <cmath>

using namespace mlir;

namespace warpsmith::graph {
namespace {

using Columns = std::vector<double>;

std::optional<double> numberOf(Value value) {
  auto known = value.getDefiningOp<arith::ConstantFloatOp>();
  return known ? std::optional(known.value().convertToDouble()) : std::nullopt;
}

/// Whether `test` holds for the operands of `op`, which may be null, in either order.
bool eitherWay(Operation *op, function_ref<bool(Value, Value)> test) {
  return op &&
         (test(op->getOperand(0), op->getOperand(1)) || test(op->getOperand(1), op->getOperand(0)));
}

/// Goes up from the stored value, and fills in the norm on the way.
class Matcher {
public:
  explicit Matcher(RowNorm &norm) : norm(norm) {}

  bool isAffine(Value value) {
    if (isNormalized(value))
      return true;
    auto applies = [&](auto combine, bool scales) {
      return [=, this](Value inner, Value other) {
        std::optional<Columns> columns = columnsOf(other);
        if (!columns || !isAffine(inner))
          return false;
        llvm::transform(llvm::zip_equal(norm.shift, *columns), norm.shift.begin(),
                        [&](auto pair) { return std::apply(combine, pair); });
        for (auto [scale, factor] : llvm::zip_equal(norm.scale, *columns))
          scale *= scales ? factor : 1;
        return true;
      };
    };
    return eitherWay(find<arith::MulFOp>(value), applies(std::multiplies(), /*scales=*/true)) ||
           eitherWay(find<arith::AddFOp>(value), applies(std::plus(), /*scales=*/false));
  }

private:
  /// Looks through roundings to the norm's own type, unless they decide something.
  Value skipRoundings(Value value) const {
    auto widening = value.getDefiningOp<arith::ExtFOp>();
    auto rounding = widening ? widening.getIn().getDefiningOp<arith::TruncFOp>() : nullptr;
    if (rounding && rounding.getType() == norm.type && !rounding->hasAttr(decidesAttr))
      return skipRoundings(rounding.getIn());
    return value;
  }
  template <typename Op>
  Op find(Value value) const {
    return skipRoundings(value).getDefiningOp<Op>();
  }

  /// A constant for each column, such as Gemma's `1 + weight`.
  std::optional<Columns> columnsOf(Value value) const {
    if (std::optional<double> number = numberOf(value))
      return Columns(norm.width, *number);
    auto load = find<LoadOp>(value);
    return load ? readColumns(load) : sumOfColumns(value);
  }

  std::optional<Columns> sumOfColumns(Value value) const {
    auto sum = value.getDefiningOp<arith::AddFOp>();
    std::optional<Columns> left = sum ? columnsOf(sum.getLhs()) : std::nullopt;
    std::optional<Columns> right = left ? columnsOf(sum.getRhs()) : std::nullopt;
    if (!right)
      return std::nullopt;
    for (auto [total, term] : llvm::zip_equal(*left, *right))
      total += term;
    return left;
  }

  bool isInput(Value value) const { return skipRoundings(value) == norm.input; }

  /// The terms of which `value` is the mean, or null.
  Value termsOfMean(Value value) const {
    RowReduceOp sum;
    auto sumsWith = [&](double wanted) {
      return [&, wanted](Value total, Value number) {
        sum = find<RowReduceOp>(total);
        return sum && sum.getKind() == ReduceKind::Sum && numberOf(number) == float(wanted);
      };
    };
    auto quotient = find<arith::DivFOp>(value);
    bool isMean = quotient ? sumsWith(norm.width)(quotient.getLhs(), quotient.getRhs())
                           : eitherWay(find<arith::MulFOp>(value), sumsWith(1.0 / norm.width));
    return isMean ? sum.getValue() : Value();
  }

  bool isDeviation(Value value) {
    if (!norm.isCentred)
      return isInput(value);
    auto difference = find<arith::SubFOp>(value);
    Value terms = difference ? termsOfMean(difference.getRhs()) : Value();
    return terms && isInput(terms) && isInput(difference.getLhs());
  }

  bool isVariance(Value value) {
    return eitherWay(find<arith::AddFOp>(value), [&](Value mean, Value epsilon) {
      Value terms = termsOfMean(mean);
      auto square = terms ? find<arith::MulFOp>(terms) : nullptr;
      norm.epsilon = numberOf(epsilon).value_or(-1);
      return square && norm.epsilon >= 0 && isDeviation(square.getLhs()) &&
             isDeviation(square.getRhs());
    });
  }

  bool isRoot(Value value) {
    auto root = find<math::SqrtOp>(value);
    return root && isVariance(root.getOperand());
  }

  bool isInverseRoot(Value value) {
    if (auto inverse = find<math::RsqrtOp>(value))
      return isVariance(inverse.getOperand());
    auto quotient = find<arith::DivFOp>(value);
    return quotient && numberOf(quotient.getLhs()) == 1 && isRoot(quotient.getRhs());
  }

  bool isNormalized(Value value) {
    auto startsWith = [&](Value deviation) {
      auto difference = find<arith::SubFOp>(deviation);
      norm.isCentred = bool(difference);
      norm.input = skipRoundings(difference ? difference.getLhs() : deviation);
      return isDeviation(deviation);
    };
    if (auto quotient = find<arith::DivFOp>(value))
      return startsWith(quotient.getLhs()) && isRoot(quotient.getRhs());
    return eitherWay(find<arith::MulFOp>(value), [&](Value deviation, Value factor) {
      return startsWith(deviation) && isInverseRoot(factor);
    });
  }

  RowNorm &norm;
};

} // namespace

std::optional<std::vector<double>> readColumns(LoadOp load) {
  auto op = cast<OpKind>(load->getParentOp());
  auto constant = op->getOperand(load.getTensor()).getDefiningOp<ConstantOp>();
  unsigned column = op.getDomain().size() - 1;
  int64_t count = op.getDomain().back().constantTerm();
  int64_t first = (load.getOffset() - Dim::coordinate(column)).getConstant().value_or(-1);
  if (!constant || !hasData(constant) || !isPlain(load.getAddress()) || first < 0 ||
      first + count > typeOf(constant).getNumElements().constantTerm() ||
      !isa<FloatType>(elementTypeOf(constant)))
    return std::nullopt;
  Columns columns(count);
  for (auto [index, element] : llvm::enumerate(columns))
    element = loadScalar(elementTypeOf(constant), getBytes(constant), first + index).real;
  return columns;
}

std::optional<RowNorm> RowNorm::match(OpResult result) {
  // Longer rows are of no model's stream, and are not worth reading coefficients for.
  constexpr int64_t widest = 1 << 16;
  // With these, and weights of f16, nothing that is folded can leave the range of f32.
  constexpr double largestCoefficient = 0x1p16;
  auto op = dyn_cast<RowsOp>(result.getOwner());
  if (!op || op.getInPlace())
    return std::nullopt;
  StoreOp store = findOnlyStore(*op.getBody(), result.getResultNumber());
  Type type = elementTypeOf(result);
  int64_t width = op.getDomain().back().getConstant().value_or(0);
  if (!store || store.getOffset() != rowMajor(op.getDomain()) || !type.isFloat(16) || width < 2 ||
      width > widest || op.getOps<RowReduceOp>().empty())
    return std::nullopt;
  RowNorm norm{.type = cast<FloatType>(type),
               .rows = product(op.getDomain().drop_back()),
               .width = width,
               .scale = Columns(width, 1),
               .shift = Columns(width, 0)};
  auto isModerate = [](double number) { return std::abs(number) <= largestCoefficient; };
  if (!Matcher(norm).isAffine(store.getValue()) ||
      !llvm::all_of(llvm::concat<double>(norm.scale, norm.shift), isModerate))
    return std::nullopt;
  return norm;
}

} // namespace warpsmith::graph
