#include "dialects/graph/evaluate/KnownElement.h"

#include "dialects/graph/evaluate/ScalarOps.h"

#include <cmath>
#include <numeric>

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

bool isPowerOfTwo(const Dim &dim) {
  return llvm::isPowerOf2_64(llvm::AbsoluteValue(dim.getConstant().value_or(0)));
}

bool staysWithin(const Dim &value, Interval limits, const char *what, const Ranges &ranges,
                 Premises *premises) {
  return rely({limits.lo, value, what}, ranges, premises) &&
         rely({value, limits.hi, what}, ranges, premises);
}

bool fitsInteger(const Dim &value, unsigned width, const Ranges &ranges, Premises *premises) {
  // Bounds saturate at the limits of 64 bits, so a premise has to stay clear of those.
  Interval bounds = ranges.bounds(value);
  if (width == 64 && (value.isConstant() || (bounds.lo != INT64_MIN && bounds.hi != INT64_MAX)))
    return true;
  width = std::min(width, 63U);
  return staysWithin(value, {llvm::minIntN(width), llvm::maxIntN(width)},
                     "the integers that give this shape must not overflow", ranges, premises);
}

/// A rounded fraction leaves two bits spare, so that a few roundings cannot carry it past a whole
/// number.
bool fitsFloat(const Dim &numerator, bool isRounded, FloatType type, const Ranges &ranges,
               Premises *premises) {
  int64_t limit = int64_t{1} << (type.getFPMantissaWidth() - (isRounded ? 2 : 0));
  int64_t divisor = numerator.knownDivisor();
  Dim digits = isRounded ? numerator : floorDiv(numerator, divisor & -divisor);
  return staysWithin(digits, {-limit, limit}, "the floats that give this shape must be exact",
                     ranges, premises);
}

/// A rounded operand is exact whenever a float can hold its fraction. These ops keep that true of
/// their results, which `n / 49 * 49` shows that a product does not.
bool bearsRounding(Operation *op, const KnownElement &a, const KnownElement &b) {
  if (op->getNumOperands() != 2 || (!a.isRounded() && !b.isRounded()))
    return true;
  if (isa<arith::DivFOp>(op))
    return !b.isRounded();
  const KnownElement &other = a.isRounded() ? b : a;
  return !other.isRounded() && (!isa<arith::MulFOp>(op) || isPowerOfTwo(other.numerator));
}

/// A true boolean is 1 here, and -1 to these ops.
bool readsBooleanAsSigned(Operation *op) {
  using namespace arith;
  auto comparison = dyn_cast<CmpIOp>(op);
  return op->getOperand(0).getType().isInteger(1) &&
         !(comparison ? comparison.getPredicate() <= CmpIPredicate::ne
                      : isa<AndIOp, OrIOp, XOrIOp, ExtUIOp, UIToFPOp, SelectOp>(op));
}

/// The first operand is `a / p` and the last `b / q`. Types below 32 bits would wrap or round.
Known applyToFractions(Operation *op, ArrayRef<KnownElement> operands, const Ranges &ranges,
                       Premises *premises) {
  if (readsBooleanAsSigned(op) || !bearsRounding(op, operands.front(), operands.back()))
    return std::nullopt;
  const Dim &a = operands.front().numerator, &p = operands.front().denominator;
  const Dim &b = operands.back().numerator, &q = operands.back().denominator;
  auto when = [](bool valid, const Dim &numerator, const Dim &denominator = 1) {
    return valid ? Known({numerator, denominator}) : std::nullopt;
  };
  // 0 if it is not known, or if the divisor may be zero.
  auto signOfDivisor = [&] {
    int sign = ranges.provablyNonNegative(b) ? 1 : ranges.provablyNonNegative(-b) ? -1 : 0;
    const char *what = "a divisor that gives this shape must not be zero";
    return sign && b != 0 && rely({1, sign * b, what}, ranges, premises) ? sign : 0;
  };
  auto truncate = [&](const Dim &x, const Dim &y) {
    return ranges.provablyNonNegative(x) ? floorDiv(x, y)
                                         : floorDiv(max(x, 0), y) - floorDiv(max(-x, 0), y);
  };
  auto compared = [&](StringRef predicate) {
    std::optional<Dim> truth = compare(predicate.take_back(2), a * q - b * p);
    auto isSharp = [&](const KnownElement &side, const Dim &scaled) {
      return !side.isRounded() ||
             fitsFloat(scaled, /*isRounded=*/true, cast<FloatType>(op->getOperand(0).getType()),
                       ranges, premises);
    };
    return when(truth && isSharp(operands.front(), a * q) && isSharp(operands.back(), b * p),
                truth.value_or(0));
  };
  Type type = op->getResult(0).getType();
  bool isBool = type.isInteger(1), isWide = type.getIntOrFloatBitWidth() >= 32;
  using namespace arith;
  return TypeSwitch<Operation *, Known>(op)
      .Case<AddIOp, AddFOp>([&](auto) { return when(isWide, a * q + b * p, p * q); })
      .Case<SubIOp, SubFOp>([&](auto) { return when(isWide, a * q - b * p, p * q); })
      .Case([&](MulIOp) { return when(isWide, a * b); })
      // A fraction cannot say which sign a zero has.
      .Case([&](MulFOp) { return when(isWide && a != 0 && b != 0, a * b, p * q); })
      .Case([&](NegFOp) { return when(true, -a, p); })
      .Case([&](DivFOp) {
        int sign = signOfDivisor();
        return when(isWide && sign && a != 0, sign * a * q, sign * p * b);
      })
      .Case<DivSIOp, RemSIOp>([&](Operation *division) {
        int sign = signOfDivisor();
        Dim quotient = sign * truncate(a, sign * b);
        return when(sign, isa<DivSIOp>(division) ? quotient : a - b * quotient);
      })
      .Case([&](FloorDivSIOp) { return when(signOfDivisor(), floorDiv(a, b)); })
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

bool KnownElement::isRounded() const { return !isPowerOfTwo(denominator); }

bool rely(const Premise &premise, const Ranges &ranges, Premises *premises) {
  if (ranges.provablyLessOrEqual(premise.lhs, premise.rhs))
    return true;
  if (!premises || (premise.rhs - premise.lhs).hasCoordinates())
    return false;
  premises->push_back(premise);
  return true;
}

bool isModest(const Dim &dim) {
  constexpr int maxAtoms = 64;
  int atoms = 0;
  dim.walk([&](const Atom &) { ++atoms; });
  return atoms <= maxAtoms && !dim.hasOverflowed();
}

Known tidy(KnownElement element, Type type, const Ranges &ranges, Premises *premises) {
  if (!isModest(element.numerator) || !isModest(element.denominator))
    return std::nullopt;
  element.numerator = ranges.simplify(element.numerator);
  if (std::optional<Dim> quotient = element.numerator.divideExactly(element.denominator))
    element = {*quotient};
  auto real = dyn_cast<FloatType>(type);
  if (!real) {
    unsigned width = type.getIntOrFloatBitWidth();
    bool fits = width == 1 || fitsInteger(element.numerator, width, ranges, premises);
    return fits ? Known(element) : std::nullopt;
  }
  Dim shared = std::gcd(element.numerator.knownDivisor(), element.denominator.knownDivisor());
  element = {floorDiv(element.numerator, shared), floorDiv(element.denominator, shared)};
  if (!fitsFloat(element.numerator, element.isRounded(), real, ranges, premises))
    return std::nullopt;
  std::optional<int64_t> above = element.numerator.getConstant();
  std::optional<int64_t> below = element.denominator.getConstant();
  if (above && below)
    return KnownElement::of(
        roundTo(type, ofReal(static_cast<double>(*above) / static_cast<double>(*below))), type);
  return element;
}

Known applyScalarOp(Operation *op, SmallVector<KnownElement, 3> operands, const Ranges &ranges,
                    Premises *premises) {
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
  Known result = applyToFractions(op, operands, ranges, premises);
  // A choice between integers cannot overflow, although one of them may be the largest.
  if (result && isa<arith::SelectOp>(op) && isa<IntegerType>(type))
    return isModest(result->numerator) ? Known({ranges.simplify(result->numerator)}) : std::nullopt;
  return result ? tidy(*result, type, ranges, premises) : std::nullopt;
}

} // namespace warpsmith::graph
