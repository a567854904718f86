#include "passes/schedules/Indices.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace warpsmith::schedules {

bool isLinear(const Dim &value) {
  bool linear = true;
  value.walk([&](const Atom &atom) {
    linear &= atom.isLeaf() || !(atom.lhs.hasCoordinates() || atom.rhs.hasCoordinates());
  });
  return linear;
}

void Assumptions::addMultiple(const Dim &extent, int64_t of) {
  Dim factor = *extent.divideExactly(extent.knownDivisor());
  if (int64_t divisor = of / std::gcd(of, extent.knownDivisor()); divisor > 1)
    replacements.emplace_back(factor, floorDiv(factor, divisor) * divisor);
}

Dim Assumptions::refine(Dim value) const {
  for (const auto &[factor, refined] : replacements) {
    if (std::optional<StringRef> symbol = factor.getSymbol()) {
      value = value.substituteSymbol(*symbol, refined);
    } else {
      auto [multiples, rest] = value.splitMultiples(factor);
      value = multiples * refined + rest;
    }
  }
  return value;
}

Indices::Indices(ImplicitLocOpBuilder &builder, Ranges ranges,
                 std::function<Value(const Dim &, Type)> fromHost)
    : builder(builder), symbols(std::move(ranges)), fromHost(std::move(fromHost)), variables(2),
      limits(2, 1) {}

void Indices::enterRegion(Value row, int rows, Value column, int columns) {
  variables[rowCoordinate] = row;
  limits[rowCoordinate] = rows;
  variables[columnCoordinate] = column;
  limits[columnCoordinate] = columns;
}

Dim Indices::bind(Value value, const Dim &limit) {
  int64_t highest = ranges().bounds(limit).hi;
  if (value.getType().isInteger(32))
    highest = std::min<int64_t>(highest, INT32_MAX);
  if (highest <= 1)
    return 0;
  variables.push_back(value);
  limits.push_back(highest);
  return Dim::coordinate(variables.size() - 1);
}

Dim Indices::let(const Dim &value, const Dim &limit) {
  return value.isConstant() || (value.getAtom() && value.getAtom()->isLeaf())
             ? value
             : bind(i32(value), limit);
}

Dim Indices::name(const Dim &value, const Dim &limit) {
  if (!value.hasCoordinates())
    return value;
  definitions[variables.size()] = value;
  variables.emplace_back();
  limits.push_back(limit);
  return Dim::coordinate(variables.size() - 1);
}

Dim Indices::expand(const Dim &value) const {
  if (definitions.empty())
    return value;
  return value.substitute([&](const Atom &atom) -> std::optional<Dim> {
    auto named = definitions.find(atom.index);
    if (atom.kind != Atom::Kind::Coordinate || named == definitions.end())
      return std::nullopt;
    return expand(named->second);
  });
}

Dim Indices::simplify(const Dim &value) const {
  return definitions.empty() || isLinear(value) ? value : ranges().simplify(value);
}

Dims Indices::delinearize(Dim index, ArrayRef<Dim> extents) {
  Dims coordinates(extents.size());
  for (size_t axis = extents.size(); axis-- > 1;) {
    coordinates[axis] = mod(index, extents[axis]);
    index = floorDiv(index, extents[axis]);
  }
  if (!extents.empty())
    coordinates.front() = index;
  return coordinates;
}

/// Every partial sum must fit, not only the total.
unsigned Indices::bitsFor(const Dim &value) const {
  Ranges known = ranges();
  double reach = 0;
  for (const Term &term : value.terms()) {
    Interval bounds = known.bounds(Dim::sum({term}));
    reach += std::max(std::abs(double(bounds.lo)), std::abs(double(bounds.hi)));
  }
  return reach <= INT32_MAX ? 32 : 64;
}

Value Indices::resize(Value value, unsigned bits) {
  Type type = builder.getIntegerType(bits);
  if (value.getType() == type)
    return value;
  return bits == 64 ? builder.createOrFold<arith::ExtSIOp>(type, value)
                    : builder.createOrFold<arith::TruncIOp>(type, value);
}

Value Indices::emitUniform(const Dim &value, unsigned bits) {
  if (std::optional<int64_t> constant = value.getConstant())
    return arith::ConstantIntOp::create(builder, llvm::SignExtend64(*constant, bits), bits);
  return fromHost(value, builder.getIntegerType(bits));
}

/// With `m = (2^63 - 1) / d`, the quotient `n / d` is `(2n + 1) * m / 2^64` as long as `n * d` is
/// below 2^62. Beyond that, it may be one more.
Value Indices::emitQuotient(const Dim &dividend, const Dim &divisor) {
  unsigned bits = bitsFor(dividend);
  Value n = emit(dividend, bits), reciprocal = emitUniform(floorDiv(INT64_MAX, divisor), 64);
  Value odd =
      arith::AddIOp::create(builder, arith::AddIOp::create(builder, n, n), emitUniform(1, bits));
  if (bits == 32) {
    Value wide = arith::ExtUIOp::create(builder, builder.getI64Type(), odd);
    auto high = [&](Value x) { return arith::ShRUIOp::create(builder, x, emitUniform(32, 64)); };
    auto times = [&](Value half) { return arith::MulIOp::create(builder, wide, half); };
    Value low = arith::AndIOp::create(builder, reciprocal, emitUniform(UINT32_MAX, 64));
    Value sum = arith::AddIOp::create(builder, times(high(reciprocal)), high(times(low)));
    return resize(high(sum), 32);
  }
  Value quotient = arith::MulUIExtendedOp::create(builder, odd, reciprocal).getHigh();
  if (double(ranges().bounds(dividend).hi) * double(ranges().bounds(divisor).hi) < 0x1p61)
    return quotient;
  Value d = emitUniform(divisor, 64);
  Value rest = arith::SubIOp::create(builder, n, arith::MulIOp::create(builder, quotient, d));
  Value isShort = arith::CmpIOp::create(builder, arith::CmpIPredicate::uge, rest, d);
  return arith::AddIOp::create(builder, quotient,
                               arith::ExtUIOp::create(builder, n.getType(), isShort));
}

Value Indices::emit(const Atom &atom) {
  if (atom.kind == Atom::Kind::Coordinate) {
    auto named = definitions.find(atom.index);
    return named == definitions.end() ? variables[atom.index]
                                      : emit(named->second, bitsFor(Dim::of(atom)));
  }
  Ranges known = ranges();
  if (atom.kind == Atom::Kind::FloorDiv && usesReciprocals && !atom.rhs.isConstant() &&
      !atom.rhs.hasCoordinates() && known.provablyNonNegative(atom.lhs))
    return emitQuotient(atom.lhs, max(atom.rhs, 1));
  unsigned bits = std::max(bitsFor(atom.lhs), bitsFor(atom.rhs));
  Value lhs = emit(atom.lhs, bits);
  if (atom.kind == Atom::Kind::Min)
    return arith::MinSIOp::create(builder, lhs, emit(atom.rhs, bits));
  if (atom.kind == Atom::Kind::Max)
    return arith::MaxSIOp::create(builder, lhs, emit(atom.rhs, bits));

  // A divisor is an extent. It is zero only where the quotient goes unused.
  Value divisor = emit(known.bounds(atom.rhs).lo > 0 ? atom.rhs : max(atom.rhs, 1), bits);
  if (known.provablyNonNegative(atom.lhs))
    return arith::DivUIOp::create(builder, lhs, divisor);
  return arith::FloorDivSIOp::create(builder, lhs, divisor);
}

Value Indices::emit(const Dim &value, unsigned bits) {
  if (!value.hasCoordinates())
    return emitUniform(value, bits);
  // Coordinates that were split from one position may add up to it again.
  if (Dim whole = expand(value); whole != value && isLinear(whole))
    return emit(whole, bits);

  // Terms that vary alike share one coefficient, which the host computes.
  SmallVector<std::pair<std::vector<Atom>, std::vector<Term>>> groups;
  for (const Term &term : (value - value.constantTerm()).terms().vec()) {
    std::vector<Atom> varying;
    Dim coefficient = term.coefficient;
    for (const Atom &atom : term.factors) {
      if (Dim factor = Dim::of(atom); factor.hasCoordinates())
        varying.push_back(atom);
      else
        coefficient *= factor;
    }
    auto *group = llvm::find_if(groups, [&](auto &other) { return other.first == varying; });
    if (group == groups.end())
      groups.emplace_back(varying, coefficient.terms());
    else
      llvm::append_range(group->second, coefficient.terms());
  }
  groups.emplace_back(std::vector<Atom>(), Dim(value.constantTerm()).terms());

  auto flags =
      bitsFor(value) <= bits ? arith::IntegerOverflowFlags::nsw : arith::IntegerOverflowFlags::none;
  Value sum;
  for (const auto &[varying, terms] : groups) {
    Dim coefficient = Dim::sum(terms);
    if (coefficient == 0)
      continue;
    Value term = coefficient == 1 && !varying.empty() ? Value() : emitUniform(coefficient, bits);
    for (const Atom &atom : varying) {
      Value factor = resize(emit(atom), bits);
      term = term ? arith::MulIOp::create(builder, factor, term, flags) : factor;
    }
    sum = sum ? arith::AddIOp::create(builder, sum, term, flags) : term;
  }
  return sum;
}

Value Indices::isNonNegative(const Dim &value) {
  if (!definitions.empty() && ranges().provablyNonNegative(value))
    return arith::ConstantIntOp::create(builder, 1, 1);
  unsigned bits = bitsFor(value);
  Value emitted = emit(value, bits);
  return arith::CmpIOp::create(builder, arith::CmpIPredicate::sge, emitted, emitUniform(0, bits));
}

Value Indices::allHold(ArrayRef<Dim> guards) {
  Value all;
  for (const Dim &guard : guards) {
    if (ranges().provablyNonNegative(guard))
      continue;
    Value holds = isNonNegative(reduce(guard));
    all = all ? arith::AndIOp::create(builder, all, holds) : holds;
  }
  return all;
}

} // namespace warpsmith::schedules
