#include "passes/graph/rewrite/ScalarBuilder.h"

#include "passes/graph/rewrite/IndexMaps.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace warpsmith::graph {
namespace {

std::optional<Dim> applyToDims(Operation *op, const Dim &a, const Dim &b, const Ranges &ranges) {
  if (isa<arith::AddIOp, arith::SubIOp>(op))
    return isa<arith::AddIOp>(op) ? a + b : a - b;
  if (isa<arith::MulIOp>(op))
    return a * b;
  if (isa<arith::MinSIOp, arith::MaxSIOp>(op))
    return isa<arith::MinSIOp>(op) ? min(a, b) : max(a, b);
  if (isa<arith::DivSIOp, arith::FloorDivSIOp, arith::RemSIOp>(op) &&
      ranges.provablyNonNegative(a) && ranges.provablyLess(0, b))
    return isa<arith::RemSIOp>(op) ? mod(a, b) : floorDiv(a, b);
  return std::nullopt;
}

/// The outcome of a comparison, if it is the same for every sign that `a - b` may have.
std::optional<bool> decide(arith::CmpIPredicate predicate, const Dim &a, const Dim &b,
                           const Ranges &ranges) {
  if (predicate > arith::CmpIPredicate::sge)
    return std::nullopt; // Unsigned.
  auto outcome = [&](int sign) {
    return arith::applyCmpPredicate(predicate, APInt(64, sign, true), APInt(64, 0));
  };
  int lowest = ranges.provablyLess(b, a) ? 1 : ranges.provablyLessOrEqual(b, a) ? 0 : -1;
  int highest = ranges.provablyLess(a, b) ? -1 : ranges.provablyLessOrEqual(a, b) ? 0 : 1;
  for (int sign = lowest; sign <= highest; ++sign)
    if (outcome(sign) != outcome(lowest))
      return std::nullopt;
  return outcome(lowest);
}

} // namespace

std::optional<Dim> asDim(Value value) {
  APInt constant;
  if (auto index = value.getDefiningOp<IndexOp>())
    return index.getValue();
  if (value.getType().isInteger(64) && matchPattern(value, m_ConstantInt(&constant)))
    return Dim(constant.getSExtValue());
  return std::nullopt;
}

ScalarBuilder::ScalarBuilder(Location loc, Block &block, const Ranges &ranges)
    : ImplicitLocOpBuilder(loc, loc.getContext()), ranges(ranges), rank(ranges.domain().size()) {
  setInsertionPointToEnd(&block);
}

Value ScalarBuilder::zero(Type type) { return arith::ConstantOp::create(*this, getZeroAttr(type)); }

Dim ScalarBuilder::addCoordinate(Value value, const Dim &extent) {
  Dims domain(ranges.domain());
  domain.push_back(extent);
  ranges = ranges.withDomain(domain);
  fromData.push_back(value);
  return Dim::coordinate(domain.size() - 1);
}

Value ScalarBuilder::countFromStart(Value integer, const Dim &extent) {
  if (!integer.getType().isInteger(64))
    integer = createOrFold<arith::ExtSIOp>(getI64Type(), integer);
  if (std::optional<Dim> known = asDim(integer)) {
    if (ranges.provablyNonNegative(*known))
      return integer;
    if (ranges.provablyLess(*known, 0))
      return valueOf(*known + extent);
  }
  Value isNegative = arith::CmpIOp::create(*this, arith::CmpIPredicate::slt, integer, valueOf(0));
  Value fromEnd = arith::AddIOp::create(*this, integer, valueOf(extent));
  return arith::SelectOp::create(*this, isNegative, fromEnd, integer);
}

Dim ScalarBuilder::subscript(Value integer, const Dim &extent) {
  Value counted = countFromStart(integer, extent);
  if (std::optional<Dim> known = asDim(counted))
    return ranges.simplify(max(min(*known, extent - 1), 0));
  Value below = arith::MinSIOp::create(*this, counted, valueOf(extent - 1));
  return addCoordinate(arith::MaxSIOp::create(*this, below, valueOf(0)), extent);
}

Dim ScalarBuilder::checkedSubscript(Value integer, const Dim &extent, Dims &guards) {
  Value counted = countFromStart(integer, extent);
  if (std::optional<Dim> known = asDim(counted)) {
    guards.append({*known, extent - 1 - *known});
    return *known;
  }
  // Coordinates are never negative, so this one is a step ahead: -1 and `extent` mean "outside".
  Value below = arith::MinSIOp::create(*this, counted, valueOf(extent));
  Value inside = arith::MaxSIOp::create(*this, below, valueOf(-1));
  Dim index = addCoordinate(arith::AddIOp::create(*this, inside, valueOf(1)), extent + 2) - 1;
  guards.append({index, extent - 1 - index});
  return index;
}

Value ScalarBuilder::keepAlive(Value scalar, const Dim &subscript) {
  if (!usesData(subscript) || !valueOf(*subscript.getAtom()).use_empty())
    return scalar;
  Value holds = isNonNegative(subscript);
  return arith::SelectOp::create(*this, holds, scalar, zero(scalar.getType()));
}

Value ScalarBuilder::valueOf(const Atom &atom) {
  if (atom.kind == Atom::Kind::Coordinate)
    return fromData[atom.index - rank];
  Value lhs = valueOf(atom.lhs);
  Value rhs = valueOf(atom.rhs);
  if (atom.kind == Atom::Kind::Min)
    return arith::MinSIOp::create(*this, lhs, rhs);
  if (atom.kind == Atom::Kind::Max)
    return arith::MaxSIOp::create(*this, lhs, rhs);
  if (ranges.provablyNonNegative(atom.lhs) && ranges.provablyNonNegative(atom.rhs))
    return arith::DivSIOp::create(*this, lhs, rhs);
  return arith::FloorDivSIOp::create(*this, lhs, rhs);
}

Value ScalarBuilder::valueOf(const Dim &dim) {
  if (std::optional<int64_t> constant = dim.getConstant())
    return arith::ConstantOp::create(*this, getI64IntegerAttr(*constant));
  if (!usesData(dim))
    return IndexOp::create(*this, dim);
  Value sum = valueOf(0);
  for (const Term &term : dim.terms()) {
    Dim known = term.coefficient;
    Value rest = valueOf(1);
    for (const Atom &atom : term.factors) {
      if (usesData(Dim::of(atom)))
        rest = createOrFold<arith::MulIOp>(valueOf(atom), rest);
      else
        known *= Dim::of(atom);
    }
    sum = createOrFold<arith::AddIOp>(createOrFold<arith::MulIOp>(rest, valueOf(known)), sum);
  }
  return sum;
}

Value ScalarBuilder::isNonNegative(const Dim &dim) {
  Value value = valueOf(dim);
  return arith::CmpIOp::create(*this, arith::CmpIPredicate::sge, value, valueOf(0));
}

Address ScalarBuilder::address(unsigned tensor, const Dim &offset, ArrayRef<Dim> guards) {
  Address address{.tensor = tensor, .offset = offset};
  if (usesData(offset)) {
    std::vector<Term> terms = offset.terms();
    std::erase_if(terms, [&](const Term &term) { return usesData(Dim::sum({term})); });
    address.offset = Dim::sum(terms);
    address.extra = valueOf(offset - address.offset);
  }
  for (const Dim &guard : guards) {
    if (ranges.provablyNonNegative(guard))
      continue;
    if (!usesData(guard)) {
      address.guards.push_back(guard);
      continue;
    }
    Value holds = isNonNegative(guard);
    address.mask = address.mask ? arith::AndIOp::create(*this, address.mask, holds) : holds;
  }
  return address;
}

Value ScalarBuilder::foldSymbolically(Operation *op) {
  if (op->getNumOperands() != 2)
    return nullptr;
  std::optional<Dim> a = asDim(op->getOperand(0));
  std::optional<Dim> b = asDim(op->getOperand(1));
  if (!a || !b)
    return nullptr;
  if (auto compare = dyn_cast<arith::CmpIOp>(op)) {
    std::optional<bool> outcome = decide(compare.getPredicate(), *a, *b, ranges);
    return outcome ? arith::ConstantOp::create(*this, getBoolAttr(*outcome)) : Value();
  }
  std::optional<Dim> result = applyToDims(op, *a, *b, ranges);
  if (!result || isUnwieldy(*result))
    return nullptr;
  // Integers wrap, and Dims do not.
  Interval bounds = ranges.bounds(*result);
  return bounds.lo == INT64_MIN || bounds.hi == INT64_MAX ? nullptr
                                                          : valueOf(ranges.simplify(*result));
}

Value ScalarBuilder::cloneFolded(Operation &op, IRMapping &mapping) {
  Operation *copy = clone(op, mapping);
  copy->setLoc(getLoc());
  Value result = foldSymbolically(copy);
  if (SmallVector<Value, 1> folded; !result)
    result = succeeded(tryFold(copy, folded)) && !folded.empty() ? folded[0] : copy->getResult(0);
  mapping.map(op.getResult(0), result);
  return result;
}

void ScalarBuilder::cloneCheck(CheckOp op, IRMapping &mapping, ArrayRef<Dim> guards) {
  Address where = address(0, 0, guards);
  Value holds = mapping.lookup(op.getHolds());
  if (where.mask)
    holds = createOrFold<arith::SelectOp>(where.mask, holds,
                                          arith::ConstantOp::create(*this, getBoolAttr(true)));
  auto guardsAttr = where.guards.empty() ? nullptr : getAttr<sym::DimsAttr>(where.guards);
  mapping.map(op, createOrFold<CheckOp>(op.getType(), mapping.lookup(op.getValue()), holds,
                                        op.getBefore(), op.getAfter(), guardsAttr));
}

} // namespace warpsmith::graph
