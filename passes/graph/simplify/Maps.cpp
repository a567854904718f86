// Rewrites of the bodies of maps.

#include "dialects/graph/FusionMarks.h"
#include "dialects/graph/evaluate/ScalarOps.h"
#include "passes/graph/rewrite/IndexMaps.h"
#include "passes/graph/simplify/Rewrites.h"

using namespace mlir;

namespace warpsmith::graph {
namespace {

std::optional<Scalar> getConstant(Value value) {
  auto constant = value.getDefiningOp<arith::ConstantOp>();
  return constant ? std::optional(toScalar(constant.getValue())) : std::nullopt;
}

Value createScalar(TensorBuilder &builder, Scalar value, Type type) {
  return arith::ConstantOp::create(builder, toAttribute(value, type));
}

Value expandPower(TensorBuilder &builder, Value base, double exponent) {
  auto one = [&] { return createScalar(builder, ofReal(1), base.getType()); };
  double size = std::abs(exponent);
  if (size == 0.5) {
    Value root = math::SqrtOp::create(builder, base);
    return exponent < 0 ? arith::DivFOp::create(builder, one(), root) : root;
  }
  if (size > 4 || size != std::floor(size))
    return nullptr;
  // The reciprocal comes first, as a power may overflow while its reciprocal is in range.
  Value factor = exponent < 0 ? arith::DivFOp::create(builder, one(), base) : base;
  Value power = size == 0 ? one() : factor;
  for (int factors = 1; factors < size; ++factors)
    power = arith::MulFOp::create(builder, power, factor);
  return power;
}

/// Whether an element is that of a product, whose sums start at +0 and so never give -0.
bool isProduct(Value scalar) {
  auto argument = dyn_cast<BlockArgument>(scalar);
  Operation *map = scalar.getParentBlock()->getParentOp();
  return argument && skipViews(map->getOperand(argument.getArgNumber())).getDefiningOp<DotOp>();
}

Value simplifyScalar(TensorBuilder &builder, Operation *op) {
  SmallVector<Scalar, 3> constants;
  for (Value operand : op->getOperands())
    if (std::optional<Scalar> constant = getConstant(operand))
      constants.push_back(*constant);
  if (constants.size() == op->getNumOperands() && !isa<CheckOp>(op)) {
    ScalarFunction function =
        constants.empty() ? nullptr : getScalarFunction(op, Arithmetic::OwnType);
    return function ? createScalar(builder, function(constants.data()), op->getResult(0).getType())
                    : nullptr;
  }
  if (isa<math::PowFOp>(op) && getConstant(op->getOperand(1)))
    return expandPower(builder, op->getOperand(0), constants.back().real);
  // Adding zero changes only -0.
  if (isa<arith::AddFOp>(op) && !constants.empty() && constants.front().real == 0)
    if (Value term = op->getOperand(getConstant(op->getOperand(0)) ? 1 : 0); isProduct(term))
      return term;
  SmallVector<Value> folded;
  return succeeded(builder.tryFold(op, folded)) && !folded.empty() ? folded.front() : nullptr;
}

/// Whether the constants that a map reads are the scales and zero points of 8-bit integers: it
/// converts to or from those or the sums of their product, or multiplies a scale that the run
/// computes by that of a weight.
bool readsScales(MapOp map, bool readsInputs) {
  auto isFloat = [](Value tensor) { return isa<FloatType>(elementTypeOf(tensor)); };
  auto isByte = [](Value tensor) { return elementTypeOf(tensor).isInteger(8); };
  auto isWeight = [](Value tensor) {
    auto constant = skipViews(tensor).getDefiningOp<ConstantOp>();
    return constant && constant.getName();
  };
  if (isByte(map))
    return readsInputs && llvm::any_of(map.getInputs(), isFloat);
  if ((isFloat(map) || elementTypeOf(map).isInteger(16)) && llvm::any_of(map.getInputs(), isByte))
    return true;
  auto isIntegerSum = [&](Value tensor) {
    return !isFloat(tensor) && tensor.getDefiningOp<DotOp>();
  };
  if (llvm::any_of(map.getInputs(), isIntegerSum))
    return true;
  return readsInputs && map.getType().getNumElements() == 1 &&
         map.getBody()->getOperations().size() == 2 && isa<arith::MulFOp>(map.getBody()->front()) &&
         llvm::any_of(map.getInputs(), isWeight);
}

/// Splats become scalars, and an operand that is given twice is used once. Scales and zero points
/// other than 0 stay operands, so that layers which differ only in those share their kernels.
void absorbOperands(TensorBuilder &builder, MapOp map, const Splats &splats, bool areScales) {
  DenseMap<Value, Value> argumentOf;
  for (auto [input, argument] : llvm::zip(map.getInputs(), map.getBody()->getArguments())) {
    auto splat = splats.find(input);
    auto constant = skipViews(input).getDefiningOp<ConstantOp>();
    if (splat != splats.end() && areScales && constant &&
        toBits(elementTypeOf(input), splat->second) != 0) {
      constant->setAttr(scaleAttr, builder.getUnitAttr());
      splat = splats.end();
    }
    Value element = splat != splats.end() ? createScalar(builder, splat->second, argument.getType())
                                          : argumentOf.try_emplace(input, argument).first->second;
    if (element != argument)
      argument.replaceAllUsesWith(element);
  }
}

void eraseUnused(MapOp map) {
  Block *body = map.getBody();
  eraseDeadOps(*body);
  for (unsigned index = body->getNumArguments(); index-- > 0;)
    if (body->getArgument(index).use_empty()) {
      body->eraseArgument(index);
      map->eraseOperand(index);
    }
}

} // namespace

Value simplifyMap(TensorBuilder &builder, MapOp map, const Splats &splats, bool readsInputs) {
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToStart(map.getBody());
  absorbOperands(builder, map, splats, readsScales(map, readsInputs));
  for (Operation &op : map.getBody()->without_terminator()) {
    builder.setInsertionPoint(&op);
    if (Value replacement = simplifyScalar(builder, &op))
      op.getResult(0).replaceAllUsesWith(replacement);
  }
  eraseUnused(map);
  bool copies =
      isa<BlockArgument>(map.getYielded()) && map.getOperand(0).getType() == map.getType();
  return copies ? map.getOperand(0) : nullptr;
}

} // namespace warpsmith::graph
