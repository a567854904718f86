#include "dialects/graph/Checks.h"

#include "dialects/graph/Model.h"
#include "dialects/graph/SourceNodes.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace warpsmith::graph {

SmallVector<CheckOp> getChecks(Operation *op) {
  SmallVector<CheckOp> checks;
  op->walk([&](CheckOp check) { checks.push_back(check); });
  return checks;
}

bool dividesIntegers(Operation *op) {
  return isa<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp, arith::FloorDivSIOp,
             arith::CeilDivSIOp, arith::CeilDivUIOp>(op);
}

void checkDivisors(MapOp map, StringRef before) {
  for (Operation &op : *map.getBody()) {
    if (!dividesIntegers(&op))
      continue;
    Value divisor = op.getOperand(1);
    Type type = divisor.getType();
    if (matchPattern(divisor, m_NonZero()) || divisor.getDefiningOp<CheckOp>() ||
        type != getComputeType(type) || type.isInteger(1))
      continue;
    ImplicitLocOpBuilder builder(op.getLoc(), &op);
    Value zero = arith::ConstantIntOp::create(builder, type, 0);
    Value holds = arith::CmpIOp::create(builder, arith::CmpIPredicate::ne, divisor, zero);
    op.setOperand(1, CheckOp::create(builder, divisor, holds, before,
                                     ", and an integer cannot be divided by zero"));
  }
}

/// "node 'a'", or "nodes 'a', 'b' and 'c'".
static std::string listNames(StringRef noun, ArrayRef<std::string> names) {
  if (names.size() == 1)
    return fmt::format("{} '{}'", noun.str(), names.front());
  return fmt::format("{}s '{}' and '{}'", noun.str(), llvm::join(names.drop_back(), "', '"),
                     names.back());
}

std::string describeNodes(Location location) {
  auto names = llvm::to_vector_of<std::string>(getSourceNodes(location));
  if (!names.empty())
    return listNames("node", names);
  auto place = location->findInstanceOf<FileLineColLoc>();
  return place ? fmt::format("the op on line {}", place.getLine()) : "an unnamed node";
}

/// While a model is being imported, only its inputs' locations have their names.
static std::string nameOf(BlockArgument input) {
  if (auto named = dyn_cast<NameLoc>(input.getLoc()))
    return named.getName().str();
  return getInputName(cast<func::FuncOp>(input.getOwner()->getParentOp()), input.getArgNumber());
}

/// The first few inputs that a tensor is computed from. The search is bounded, so that the time for
/// a whole model stays linear.
static SmallVector<std::string> findNearestInputs(Value tensor) {
  constexpr size_t mostVisited = 256, mostNames = 3;
  SmallVector<std::string> names;
  SetVector<Value> sources;
  sources.insert(tensor);
  for (size_t i = 0; i < std::min(sources.size(), mostVisited) && names.size() < mostNames; ++i) {
    if (auto input = dyn_cast<BlockArgument>(sources[i]))
      names.push_back(nameOf(input));
    else
      sources.insert_range(sources[i].getDefiningOp()->getOperands());
  }
  return names;
}

std::string describeTensor(Value tensor) {
  while (tensor.getDefiningOp() && isView(tensor.getDefiningOp()))
    tensor = tensor.getDefiningOp()->getOperand(0);
  if (auto constant = tensor.getDefiningOp<ConstantOp>(); constant && constant.getName())
    return fmt::format("tensor '{}'", constant.getName()->str());
  SmallVector<std::string> inputs = findNearestInputs(tensor);
  if (isa<BlockArgument>(tensor))
    return listNames("input", inputs);
  std::string result = "the result of " + describeNodes(tensor.getLoc());
  return inputs.empty() ? result : fmt::format("{}, from {},", result, listNames("input", inputs));
}

} // namespace warpsmith::graph
