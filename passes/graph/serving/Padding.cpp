#include "passes/graph/serving/Padding.h"

#include "dialects/graph/Constants.h"
#include "dialects/graph/evaluate/ScalarOps.h"
#include "passes/graph/fusion/Softmax.h"

using namespace mlir;

namespace warpsmith::graph {

/// Models fill with -10000 or less, which bf16 rounds to this.
static constexpr double highestFill = -9984;

std::optional<Scalar> Padding::valueOf(const TensorElement &element) {
  auto [tensor, index] = skipViews(element, ranges);
  if (TensorElement{tensor, index} == padded)
    return isa<FloatType>(elementTypeOf(tensor)) ? ofReal(0) : ofInteger(0);
  if (auto constant = tensor.getDefiningOp<ConstantOp>();
      constant && hasData(constant) && product(shapeOf(constant)) == 1)
    return loadScalar(elementTypeOf(constant), getBytes(constant), 0);
  auto map = tensor.getDefiningOp<MapOp>();
  return map ? valueOf(map.getYielded(), index) : std::nullopt;
}

std::optional<Scalar> Padding::valueOf(Value scalar, const Dims &index) {
  if (--stepsLeft < 0)
    return std::nullopt;
  if (Value tensor = tensorOf(scalar))
    return valueOf({tensor, index});
  Operation *op = scalar.getDefiningOp();
  if (auto constant = dyn_cast<arith::ConstantOp>(op))
    return toScalar(constant.getValue());
  if (isa<CheckOp>(op))
    return valueOf(op->getOperand(0), index);
  if (auto select = dyn_cast<arith::SelectOp>(op))
    if (std::optional<Scalar> holds = valueOf(select.getCondition(), index))
      return valueOf(holds->integer ? select.getTrueValue() : select.getFalseValue(), index);

  // Masks tend to come last, and one operand may decide the result.
  SmallVector<Scalar, 3> operands;
  for (Value operand : llvm::reverse(op->getOperands())) {
    std::optional<Scalar> value = valueOf(operand, index);
    if (!value)
      continue;
    if ((isa<arith::MulFOp>(op) && value->real == 0) ||
        (isa<arith::MulIOp, arith::AndIOp>(op) && value->integer == 0) ||
        (isa<arith::OrIOp>(op) && scalar.getType().isInteger(1) && value->integer))
      return value;
    operands.insert(operands.begin(), *value);
  }
  ScalarFunction function = getScalarFunction(op, Arithmetic::OwnType);
  if (!function || operands.size() != op->getNumOperands())
    return std::nullopt;
  return function(operands.data());
}

bool Padding::isMasked(const TensorElement &score) {
  auto [tensor, index] = skipViews(score, ranges);
  auto map = tensor.getDefiningOp<MapOp>();
  if (map)
    return isMasked(map.getYielded(), index);
  std::optional<Scalar> value = valueOf({tensor, index});
  return value && value->real <= highestFill;
}

bool Padding::isMasked(Value scalar, const Dims &index) {
  if (--stepsLeft < 0)
    return false;
  if (Value tensor = tensorOf(scalar))
    return isMasked({tensor, index});
  Operation *op = scalar.getDefiningOp();
  auto isLow = [&](Value operand) { return isMasked(operand, index); };
  if (isa<arith::AddFOp, arith::ExtFOp, arith::TruncFOp, arith::MinimumFOp>(op))
    return llvm::any_of(llvm::reverse(op->getOperands()), isLow);
  if (isa<arith::MaximumFOp>(op))
    return llvm::all_of(op->getOperands(), isLow);
  if (auto select = dyn_cast<arith::SelectOp>(op)) {
    if (std::optional<Scalar> holds = valueOf(select.getCondition(), index))
      return isLow(holds->integer ? select.getTrueValue() : select.getFalseValue());
    return isLow(select.getTrueValue()) && isLow(select.getFalseValue());
  }
  std::optional<Scalar> value = valueOf(scalar, index);
  return value && value->real <= highestFill;
}

} // namespace warpsmith::graph
