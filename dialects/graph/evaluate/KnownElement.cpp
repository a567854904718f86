#include "dialects/graph/evaluate/KnownElement.h"

#include "dialects/graph/evaluate/ScalarOps.h"

#include <cmath>

using namespace mlir;

namespace warpsmith::graph {
namespace {

Dim isZero(const Dim &dim) { return 1 - isPositive(dim) - isPositive(-dim); }

/// `a ? b` as 0 or 1, given `a - b` and the predicate without its prefix.
std::optional<Dim> compare(StringRef predicate, const Dim &gap) {
  return llvm::StringSwitch<std::optional<Dim>>(predicate)
      .Case("eq", isZero(gap))
      .Case("ne", 1 - isZero(gap))
      .Case("lt", isPositive(-gap))
      .Case("le", isPositive(1 - gap))
      .Case("gt", isPositive(gap))
      .Case("ge", isPositive(gap + 1))
      .Default(std::nullopt);
}

/// The first operand is `a / p` and the last `b / q`. Types below 32 bits would wrap or round.
Known applyToFractions(Operation *op, ArrayRef<KnownElement> operands, const Ranges &ranges) {
  const Dim &a = operands.front().numerator, &p = operands.front().denominator;
  const Dim &b = operands.back().numerator, &q = operands.back().denominator;
  auto when = [](bool valid, const Dim &numerator, const Dim &denominator = 1) {
    return valid ? Known({numerator, denominator}) : std::nullopt;
  };
  // 0 if it is not known.
  auto signOf = [&](const Dim &x) {
    return ranges.provablyNonNegative(x) ? 1 : ranges.provablyNonNegative(-x) ? -1 : 0;
  };
  auto truncate = [&](const Dim &x, const Dim &y) {
    return ranges.provablyNonNegative(x) ? floorDiv(x, y)
                                         : floorDiv(max(x, 0), y) - floorDiv(max(-x, 0), y);
  };
  auto compared = [&](StringRef predicate) {
    std::optional<Dim> truth = compare(predicate.take_back(2), a * q - b * p);
    return when(truth.has_value(), truth.value_or(0));
  };
  Type type = op->getResult(0).getType();
  bool isBool = type.isInteger(1), isWide = type.getIntOrFloatBitWidth() >= 32;
  using namespace arith;
  return TypeSwitch<Operation *, Known>(op)
      .Case<AddIOp, AddFOp>([&](auto) { return when(isWide, a * q + b * p, p * q); })
      .Case<SubIOp, SubFOp>([&](auto) { return when(isWide, a * q - b * p, p * q); })
      .Case<MulIOp, MulFOp>([&](auto) { return when(isWide, a * b, p * q); })
      .Case([&](NegFOp) { return when(true, -a, p); })
      .Case([&](DivFOp) {
        int sign = signOf(b);
        return when(sign && b != 0, sign * a * q, sign * p * b);
      })
      .Case<DivSIOp, RemSIOp>([&](Operation *division) {
        int sign = signOf(b);
        Dim quotient = sign * truncate(a, sign * b);
        return when(sign, isa<DivSIOp>(division) ? quotient : a - b * quotient);
      })
      .Case([&](FloorDivSIOp) { return when(true, floorDiv(a, b)); })
      .Case<MinSIOp, MinimumFOp>([&](auto) { return when(true, min(a * q, b * p), p * q); })
      .Case<MaxSIOp, MaximumFOp>([&](auto) { return when(true, max(a * q, b * p), p * q); })
      .Case<math::AbsIOp, math::AbsFOp>([&](auto) { return when(true, max(a, -a), p); })
      .Case([&](math::FloorOp) { return when(true, floorDiv(a, p)); })
      .Case([&](math::CeilOp) { return when(true, ceilDiv(a, p)); })
      .Case([&](FPToSIOp) { return when(isWide, truncate(a, p)); })
      .Case<SIToFPOp, ExtSIOp, ExtFOp, TruncIOp, TruncFOp>([&](auto) { return when(isWide, a, p); })
      .Case<ExtUIOp, UIToFPOp>([&](auto) { return when(ranges.provablyNonNegative(a), a); })
      .Case([&](AndIOp) { return when(isBool, min(a, b)); })
      .Case([&](OrIOp) { return when(isBool, max(a, b)); })
      .Case([&](XOrIOp) { return when(isBool, a + b - 2 * a * b); })
      .Case([&](CmpFOp cmp) { return compared(stringifyEnum(cmp.getPredicate())); })
      .Case([&](CmpIOp cmp) {
        StringRef predicate = stringifyEnum(cmp.getPredicate());
        return predicate.starts_with("u") ? std::nullopt : compared(predicate);
      })
      .Case([&](SelectOp) {
        const Dim &c = operands[1].numerator, &r = operands[1].denominator;
        return r == q ? when(true, a * c + (1 - a) * b, q)
                      : when(true, a * c * q + (1 - a) * b * r, q * r);
      })
      .Default(std::nullopt);
}

} // namespace

KnownElement KnownElement::of(Scalar value, Type type) {
  return isa<FloatType>(type) ? KnownElement{.real = value.real} : KnownElement{value.integer};
}

std::optional<Scalar> KnownElement::getConstant() const {
  if (real)
    return ofReal(*real);
  if (numerator.isConstant() && denominator == 1)
    return ofInteger(numerator.constantTerm());
  return std::nullopt;
}

Known KnownElement::asFraction() const {
  if (!real)
    return *this;
  for (int64_t scale = 1; scale <= 1024; scale *= 2)
    if (double scaled = *real * static_cast<double>(scale);
        scaled == std::floor(scaled) && std::abs(scaled) < 0x1p53)
      return KnownElement{static_cast<int64_t>(scaled), scale};
  return std::nullopt;
}

bool isModest(const Dim &dim) {
  constexpr int maxAtoms = 64;
  int atoms = 0;
  dim.walk([&](const Atom &) { ++atoms; });
  return atoms <= maxAtoms && !dim.hasOverflowed();
}

Known tidy(KnownElement element, const Ranges &ranges, bool isFloat) {
  if (!isModest(element.numerator) || !isModest(element.denominator))
    return std::nullopt;
  element.numerator = ranges.simplify(element.numerator);
  if (std::optional<Dim> quotient = element.numerator.divideExactly(element.denominator))
    element = {*quotient};
  std::optional<int64_t> above = element.numerator.getConstant();
  std::optional<int64_t> below = element.denominator.getConstant();
  if (isFloat && above && below)
    return KnownElement{.real = static_cast<double>(*above) / static_cast<double>(*below)};
  return element;
}

Known applyScalarOp(Operation *op, SmallVector<KnownElement, 3> operands, const Ranges &ranges) {
  if (isa<arith::SelectOp>(op) && operands.front().getConstant())
    return operands[operands.front().numerator == 0 ? 2 : 1];
  SmallVector<Scalar, 3> constants;
  for (const KnownElement &operand : operands)
    if (std::optional<Scalar> constant = operand.getConstant())
      constants.push_back(*constant);
  Type type = op->getResult(0).getType();
  if (constants.size() == operands.size()) {
    ScalarFunction function = getScalarFunction(op, Arithmetic::OwnType);
    return function ? Known(KnownElement::of(function(constants.data()), type)) : std::nullopt;
  }
  for (KnownElement &operand : operands) {
    Known fraction = operand.asFraction();
    if (!fraction)
      return std::nullopt;
    operand = *fraction;
  }
  Known result = applyToFractions(op, operands, ranges);
  return result ? tidy(*result, ranges, isa<FloatType>(type)) : std::nullopt;
}

} // namespace warpsmith::graph
