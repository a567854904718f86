#include "passes/graph/weights/Dequantization.h"

#include "dialects/graph/Codes.h"
#include "passes/graph/weights/ConstantColumns.h"

#include <numeric>

using namespace mlir;

namespace warpsmith::graph {
namespace {

/// `constant * (terms[0] - zeros - zero) * terms[1] * ...`
struct Monomial {
  SmallVector<Ingredient, 3> terms;
  std::optional<Ingredient> zeros;
  double zero = 0, constant = 1;

  bool isShifted() const { return zeros || zero != 0; }
  bool isLoneTerm() const { return terms.size() == 1 && constant == 1 && !isShifted(); }
};

using MaybeMonomial = std::optional<Monomial>;

/// Two levels of scales, and a cast or two.
constexpr int deepestMap = 5;

Monomial expand(Value tensor, int depth);

MaybeMonomial multiply(Monomial a, Monomial b) {
  if (b.isShifted())
    std::swap(a, b);
  if (b.isShifted())
    return std::nullopt;
  a.terms.append(b.terms);
  a.constant *= b.constant;
  return a;
}

MaybeMonomial subtract(Monomial a, const Monomial &b) {
  if (!a.isLoneTerm() || (!b.terms.empty() && !b.isLoneTerm()))
    return std::nullopt;
  if (b.terms.empty())
    a.zero = b.constant;
  else
    a.zeros = b.terms.front();
  return a;
}

MaybeMonomial expandScalar(Value scalar, MapOp map, int depth) {
  if (auto argument = dyn_cast<BlockArgument>(scalar))
    return expand(map.getOperand(argument.getArgNumber()), depth + 1);
  Operation *op = scalar.getDefiningOp();
  if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
    Scalar value = toScalar(constant.getValue());
    return Monomial{.constant =
                        isa<FloatType>(scalar.getType()) ? value.real : double(value.integer)};
  }
  bool isCast = isa<arith::SIToFPOp, arith::ExtFOp, arith::TruncFOp>(op) &&
                !isCode(scalar.getType()) && !op->getOperand(0).getType().isInteger(1);
  // The only map of integers here is one of i16, in which a difference of codes does not wrap.
  bool isOfIntegers = elementTypeOf(map).isInteger();
  if (isOfIntegers && isa<arith::TruncIOp, arith::ExtSIOp>(op))
    isCast = scalar.getType().getIntOrFloatBitWidth() >= 16 &&
             op->getOperand(0).getType().getIntOrFloatBitWidth() >= 16;
  bool combines = isOfIntegers ? isa<arith::SubIOp>(op) : isa<arith::MulFOp, arith::SubFOp>(op);
  if ((!isCast && !combines) || !op->hasOneUse())
    return std::nullopt;
  MaybeMonomial first = expandScalar(op->getOperand(0), map, depth);
  if (isCast || !first)
    return first;
  MaybeMonomial second = expandScalar(op->getOperand(1), map, depth);
  if (!second)
    return std::nullopt;
  return isa<arith::MulFOp>(op) ? multiply(*first, *second) : subtract(*first, *second);
}

Monomial expand(Value tensor, int depth) {
  SmallVector<Operation *> views;
  for (; tensor.getDefiningOp() && isView(tensor.getDefiningOp());
       tensor = views.back()->getOperand(0))
    views.push_back(tensor.getDefiningOp());

  MaybeMonomial result;
  Type type = elementTypeOf(tensor);
  // A factor of i16 holds codes less their zero points.
  bool isWide = isa<FloatType>(type) ? !isCode(type) : depth == 0 && type.isInteger(16);
  if (auto map = tensor.getDefiningOp<MapOp>(); map && depth < deepestMap && isWide)
    result = expandScalar(map.getYielded(), map, depth);
  if (!result)
    result = {.terms = {{tensor}}};
  for (Ingredient &term : result->terms)
    term.views.append(views.rbegin(), views.rend());
  if (result->zeros)
    result->zeros->views.append(views.rbegin(), views.rend());
  return *result;
}

/// Where the term's element at each point of `shape` lies in its source, unless that is unwieldy.
std::optional<Dim> findOffset(const Ingredient &term, ArrayRef<Dim> shape, const Ranges &symbols) {
  Ranges ranges = symbols.withDomain(shape);
  Dims index = coordinatesOf(shape);
  for (Operation *view : llvm::reverse(term.views)) {
    index = sourceIndex(view, index, ranges);
    if (isUnwieldy(index))
      return std::nullopt;
  }
  return ranges.simplify(linearize(index, shapeOf(term.source)));
}

/// The greatest number that divides every position along `axis` at which another element begins,
/// so 0 if there is only one.
int64_t getRunLength(const Ingredient &term, ArrayRef<Dim> shape, unsigned axis,
                     const Ranges &symbols) {
  std::optional<Dim> offset = findOffset(term, shape, symbols);
  auto offsets = offset ? tabulate(*offset, shape, axis) : std::nullopt;
  if (!offsets)
    return 1;
  int64_t length = 0;
  for (int64_t k = 1; k < std::ssize(*offsets) && length != 1; ++k)
    if ((*offsets)[k] != (*offsets)[k - 1])
      length = std::gcd(length, k);
  return length;
}

} // namespace

Value Ingredient::create(OpBuilder &builder, unsigned axis, int64_t step) const {
  Value tensor = source;
  for (Operation *view : views) {
    Operation *copy = builder.clone(*view);
    copy->setOperand(0, tensor);
    tensor = copy->getResult(0);
    tensor.setType(typeOf(tensor).withElementType(getElementType()));
  }
  if (step == 1)
    return tensor;
  Dims shape(shapeOf(tensor));
  SmallVector<int64_t> steps{1, 1};
  shape[axis] = ceilDiv(shape[axis], step);
  steps[axis] = shape[axis] == 1 ? 1 : step;
  return SliceOp::create(builder, tensor.getLoc(), typeOf(tensor).withShape(shape), tensor,
                         Dims{0, 0}, steps);
}

std::optional<Dequantization> matchDequantization(Value factor, unsigned axis,
                                                  const Ranges &ranges) {
  constexpr int64_t smallestBlock = 16;
  Monomial all = expand(factor, 0);
  auto holdsCodes = [](const Ingredient &term) { return isCode(term.getElementType()); };
  if (llvm::none_of(all.terms, holdsCodes))
    return std::nullopt;

  Dequantization found{.zeros = all.zeros, .zero = all.zero, .scale = all.constant};
  auto runLengthOf = [&](const Ingredient &term) {
    return getRunLength(term, shapeOf(factor), axis, ranges);
  };
  // A zero point for a whole line is one long block.
  int64_t run = llvm::PowerOf2Ceil(std::max(shapeOf(factor)[axis].constantTerm(), smallestBlock));
  if (all.zeros)
    run = std::gcd(run, runLengthOf(*all.zeros));
  for (auto [index, term] : llvm::enumerate(all.terms)) {
    int64_t length = runLengthOf(term);
    if (length == 1 && holdsCodes(term) && !found.codes.source) {
      found.codes = term;
      continue;
    }
    if ((index == 0 && all.isShifted()) || !isa<FloatType>(term.getElementType()) ||
        (length != 0 && found.blockScales))
      return std::nullopt;
    if (length == 0)
      found.lineScales.push_back(term);
    else
      found.blockScales = term;
    run = std::gcd(run, length);
  }
  if (!found.codes.source || isa<Float8E8M0FNUType>(found.codes.getElementType()) ||
      run < smallestBlock)
    return std::nullopt;
  found.block = run;
  return found;
}

std::optional<Dequantization> matchIntegerCodes(Value tensor, std::optional<unsigned> axis,
                                                const Ranges &ranges) {
  auto staysTheSame = [&](const Ingredient &term) {
    if (typeOf(term.source).getNumElements() == 1)
      return true;
    if (!axis || !ranges.provablyLess(0, shapeOf(tensor)[*axis]))
      return false;
    std::optional<Dim> offset = findOffset(term, shapeOf(tensor), ranges);
    return offset && !offset->dependsOn(*axis);
  };
  Monomial all = expand(tensor, 0);
  Dequantization found{.zeros = all.zeros, .zero = all.zero, .scale = all.constant};
  for (auto [index, term] : llvm::enumerate(all.terms)) {
    if (term.getElementType().isInteger(8) && !found.codes.source)
      found.codes = term;
    else if ((index > 0 || !all.isShifted()) && typeOf(term.source).getComputeType().isF32() &&
             staysTheSame(term))
      found.lineScales.push_back(term);
    else
      return std::nullopt;
  }
  if (!found.codes.source)
    return std::nullopt;
  Type code = found.codes.getElementType();
  double largest = getLargestCode(code);
  bool isZeroACode = all.zeros
                         ? all.zeros->getElementType() == code && staysTheSame(*all.zeros)
                         : all.zero == std::clamp(std::round(all.zero), largest - 255, largest);
  return isZeroACode ? std::optional(found) : std::nullopt;
}

} // namespace warpsmith::graph
