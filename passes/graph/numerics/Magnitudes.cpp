#include "passes/graph/numerics/Magnitudes.h"

#include "dialects/graph/Constants.h"
#include "passes/graph/numerics/TensorRoles.h"
#include "passes/graph/rewrite/IndexMaps.h"

using namespace mlir;

namespace warpsmith::graph {

static bool isSigmoid(Operation &op) {
  auto sum = isa<arith::DivFOp>(op) ? op.getOperand(1).getDefiningOp<arith::AddFOp>() : nullptr;
  return sum && op.getOperand(0).getDefiningOp<arith::ConstantOp>() &&
         llvm::any_of(sum.getOperands(), [](Value x) { return x.getDefiningOp<math::ExpOp>(); });
}

Magnitudes::Magnitudes(func::FuncOp model) {
  for (Value input : model.getArguments())
    typical[input] = isa<FloatType>(elementTypeOf(input)) ? 0 : 1;
  auto isStatistic = [&](Value x) { return statistics.contains(x); };
  for (Operation &op : model.front()) {
    if (!isPrimitive(&op))
      continue;
    Value result = op.getResult(0);
    double size = isa<FloatType>(elementTypeOf(result)) ? estimate(&op) : 1;
    typical[result] = size;
    if (isView(&op) && gates.contains(op.getOperand(0)))
      gates.insert(result);
    if (isa<ReduceOp>(op) || (op.getNumOperands() && llvm::all_of(op.getOperands(), isStatistic)))
      statistics.insert(result);
  }
}

Magnitude Magnitudes::measure(ConstantOp constant) {
  auto [known, isNew] = measured.try_emplace(constant);
  if (!isNew)
    return known->second;
  ArrayRef<char> bytes = getBytes(constant);
  size_t count = bytes.size() / sizeof(float);
  double largest = 0, least = INFINITY, squares = 0;
  for (size_t index = 0; index < count; ++index) {
    float value = 0;
    std::memcpy(&value, bytes.data() + index * sizeof value, sizeof value);
    double size = std::isfinite(value) ? std::abs(value) : 0;
    largest = std::max(largest, size);
    least = size > 0 ? std::min(least, size) : least;
    squares += size * size;
  }
  return known->second = {largest, least, count ? std::sqrt(squares / double(count)) : 0};
}

double Magnitudes::estimate(Operation *op) {
  if (auto constant = dyn_cast<ConstantOp>(op)) {
    bool isMeasurable = hasData(constant) && elementTypeOf(constant).isF32();
    return isMeasurable ? measure(constant).rootMeanSquare : 1;
  }
  if (auto map = dyn_cast<MapOp>(op))
    return estimateMap(map);
  if (auto dot = dyn_cast<DotOp>(op))
    return typicalOf(dot.getLhs()) * typicalOf(dot.getRhs()) *
           std::sqrt(shapeOf(dot.getLhs()).back().getConstant().value_or(1));
  if (isa<ConcatOp>(op)) {
    // The smallest part needs the range, unless it is padding with zeros.
    double least = INFINITY;
    for (Value part : op->getOperands())
      if (typicalOf(part) > 0 || !skipViews(part).getDefiningOp<ConstantOp>())
        least = std::min(least, typicalOf(part));
    return std::isinf(least) ? 0 : least;
  }
  double largest = 0;
  for (Value operand : op->getOperands())
    if (isa<FloatType>(elementTypeOf(operand)))
      largest = std::max(largest, typicalOf(operand));
  return largest;
}

double Magnitudes::estimateMap(MapOp map) {
  DenseMap<Value, double> sizes;
  DenseSet<Value> ofRows;
  for (auto [argument, input] : llvm::zip(map.getBody()->getArguments(), map.getInputs())) {
    sizes[argument] = typicalOf(input);
    if (statistics.contains(input))
      ofRows.insert(argument);
    if (gates.contains(input))
      gates.insert(argument);
  }
  for (Operation &op : map.getBody()->without_terminator()) {
    auto of = [&](unsigned operand) { return sizes.lookup(op.getOperand(operand)); };
    auto isOfRows = [&](unsigned operand) { return ofRows.contains(op.getOperand(operand)); };
    // A tensor that is scaled by a statistic of its rows is taken to be normalised.
    bool normalizes = isa<arith::MulFOp, arith::DivFOp>(op) && isOfRows(0) != isOfRows(1) &&
                      !op.getOperand(isOfRows(0)).getDefiningOp<arith::ConstantOp>();
    double size =
        TypeSwitch<Operation *, double>(&op)
            .Case([](arith::ConstantFloatOp known) {
              return known.value().isFinite() ? std::abs(known.value().convertToDouble()) : 0;
            })
            .Case([&](arith::MulFOp) {
              bool left = gates.contains(op.getOperand(0)),
                   right = gates.contains(op.getOperand(1));
              return left == right ? of(0) * of(1) : of(left);
            })
            .Case([&](arith::DivFOp) { return of(1) > 0 ? of(0) / of(1) : 0; })
            .Case<arith::AddFOp, arith::SubFOp>([&](auto) { return std::max(of(0), of(1)); })
            // A bound or a fill says nothing of the elements that it leaves alone.
            .Case<arith::MaximumFOp, arith::MinimumFOp, arith::SelectOp>([&](auto) {
              double least = INFINITY;
              for (Value choice : op.getOperands().take_back(2))
                if (!choice.getDefiningOp<arith::ConstantOp>())
                  least = std::min(least, sizes.lookup(choice));
              return std::isinf(least) ? 1 : least;
            })
            .Case<math::ExpOp, math::Exp2Op>([](auto) { return 0; })
            .Case<math::CosOp, math::LogOp, math::RsqrtOp>([](auto) { return 1; })
            .Case<math::ErfOp, math::SinOp, math::TanhOp>(
                [&](auto) { return std::min(of(0), 1.0); })
            .Default([&](auto) { return op.getNumOperands() ? of(0) : 1; });
    bool isWhole = !isa<FloatType>(op.getResult(0).getType());
    sizes[op.getResult(0)] = normalizes || isWhole ? 1 : isSigmoid(op) ? 0 : size;
    if (isSigmoid(op))
      gates.insert(op.getResult(0));
  }
  if (gates.contains(map.getYielded()))
    gates.insert(map);
  return sizes.lookup(map.getYielded());
}

} // namespace warpsmith::graph
