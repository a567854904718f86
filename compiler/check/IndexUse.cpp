#include "compiler/check/IndexUse.h"

#include "dialects/graph/Constants.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

#include <cmath>

using namespace mlir;

namespace warpsmith::check {
namespace {

/// `factor * input + term`. A constant has no factor.
struct Line {
  double factor = 0, term = 0;
};

using Lines = DenseMap<Value, Line>;

} // namespace

/// `value` as a linear function of the input, if it derives from the input or is a splat.
static std::optional<Line> lineOf(Value value, const Lines &lines) {
  if (auto known = lines.find(value); known != lines.end())
    return known->second;
  Operation *op = value.getDefiningOp();
  if (isa_and_present<graph::BroadcastOp, graph::ReshapeOp>(op))
    return lineOf(op->getOperand(0), lines);
  if (auto scalar = dyn_cast_if_present<arith::ConstantIntOp>(op))
    return Line{.term = double(scalar.value())};
  if (auto tensor = dyn_cast_if_present<graph::ConstantOp>(op);
      tensor && graph::hasData(tensor) && tensor.getType().getNumElements() == 1)
    return Line{.term = graph::Array::of(tensor).getAsDouble(0)};
  return std::nullopt;
}

static void follow(Operation &op, Lines &lines) {
  if (op.getNumResults() != 1)
    return;
  auto operands =
      llvm::map_to_vector(op.getOperands(), [&](Value each) { return lineOf(each, lines); });
  Value result = op.getResult(0);
  if (auto map = dyn_cast<graph::MapOp>(op)) {
    for (auto [argument, line] : llvm::zip(map.getBody()->getArguments(), operands))
      if (line)
        lines[argument] = *line;
    for (Operation &scalar : *map.getBody())
      follow(scalar, lines);
    operands = {lineOf(map.getYielded(), lines)};
  } else if (isa<arith::SelectOp>(op)) {
    // In the select that wraps negative indices, the false operand is the index itself.
    operands = {operands[2], operands[1]};
  } else if (isa<arith::AddIOp, arith::SubIOp, arith::MulIOp>(op) && operands[0] && operands[1]) {
    Line a = *operands[0], b = *operands[1];
    double sign = isa<arith::SubIOp>(op) ? -1 : 1;
    lines[result] = isa<arith::MulIOp>(op)
                        ? Line{a.factor * b.term + b.factor * a.term, a.term * b.term}
                        : Line{a.factor + sign * b.factor, a.term + sign * b.term};
    return;
  }
  auto *moving = llvm::find_if(operands, [](auto line) { return line && line->factor != 0; });
  if (moving != operands.end())
    lines[result] = **moving;
}

IndexUse findIndexUse(Value input, const graph::SymbolValues &sizes) {
  IndexUse use;
  Lines lines{{input, Line{.factor = 1}}};
  auto note = [&](Value table, ArrayRef<graph::Subscript> subscripts) {
    bool isUsed = false;
    for (auto [dim, subscript] : llvm::zip(graph::shapeOf(table), subscripts)) {
      Line line = subscript.index ? lines.lookup(subscript.index) : Line();
      if (line.factor == 0)
        continue;
      auto inputFor = [&](int64_t index) {
        return std::clamp((double(index) - line.term) / line.factor, -0x1p52, 0x1p52);
      };
      auto [low, high] = std::minmax({inputFor(0), inputFor(graph::evaluateDim(dim, sizes) - 1)});
      Interval own{int64_t(std::ceil(low)), int64_t(std::floor(high))};
      Interval both = use.valid.value_or(own);
      both = {std::max(both.lo, own.lo), std::min(both.hi, own.hi)};
      if (both.lo <= both.hi)
        use.valid = both;
      isUsed = true;
    }
    return isUsed;
  };
  for (Operation &op : *input.getParentBlock()) {
    if (auto gather = dyn_cast<graph::GatherOp>(op))
      note(gather.getSource(), gather.getSubscripts());
    else if (auto scatter = dyn_cast<graph::ScatterOp>(op))
      use.scatters |= note(scatter.getDest(), scatter.getSubscripts()) && !scatter.getCombine();
    else if (op.getNumResults() == 1 && isa<IntegerType>(graph::elementTypeOf(op.getResult(0))))
      follow(op, lines);
  }
  return use;
}

} // namespace warpsmith::check
