#include "passes/graph/experts/ChosenProduct.h"

#include "passes/graph/experts/Selection.h"

using namespace mlir;

namespace warpsmith::graph {
namespace {

/// The sort takes time for each pair of a row and a group.
constexpr int64_t mostGroups = 1024;
/// Smaller matrices would use a corner of a tile.
constexpr int64_t leastSide = 16;

/// The two factors of each term, over `[P, N, K]`.
using Terms = std::array<Value, 2>;

TensorElement findSource(Value tensor, const Ranges &symbols) {
  return skipViews({tensor, coordinatesOf(shapeOf(tensor))}, symbols.withDomain(shapeOf(tensor)));
}

bool variesAlong(const TensorElement &element, unsigned axis) {
  return llvm::any_of(element.index, [&](const Dim &at) { return at.dependsOn(axis); });
}

std::optional<Terms> findTerms(TensorBuilder &builder, DotOp dot) {
  ArrayRef<Dim> shape = shapeOf(dot);
  if (shape.size() < 3 || !llvm::is_contained(shape.take_back(2), 1))
    return std::nullopt;
  Dims domain{product(shape.drop_back(2)), product(shape.take_back(2)),
              shapeOf(dot.getLhs()).back()};
  auto spread = [&](Value lines) {
    Dim count = shapeOf(lines).drop_back().back();
    return builder.broadcast(builder.reshape(lines, {domain[0], count, domain[2]}), domain);
  };
  return Terms{spread(dot.getLhs()), spread(builder.transpose(dot.getRhs()))};
}

std::optional<Terms> findTerms(TensorBuilder &builder, ReduceOp sum) {
  auto map = sum.getInput().getDefiningOp<MapOp>();
  auto times = map ? map.getYielded().getDefiningOp<arith::MulFOp>() : nullptr;
  ArrayRef<Dim> shape = shapeOf(sum.getInput());
  if (!times || sum.getKind() != ReduceKind::Sum || shape.size() < 3 ||
      sum.getAxis() + 1 != shape.size() ||
      !llvm::all_of(times->getOperands(), llvm::IsaPred<BlockArgument>))
    return std::nullopt;
  auto flatten = [&](Value scalar) {
    return builder.reshapeAxes(map.getOperand(cast<BlockArgument>(scalar).getArgNumber()), 0,
                               shape.size() - 2, {product(shape.drop_back(2))});
  };
  return Terms{flatten(times.getLhs()), flatten(times.getRhs())};
}

std::optional<ChosenProduct> matchFactors(TensorBuilder &builder, Value rows, Value weights,
                                          const Ranges &symbols) {
  ArrayRef<Dim> domain = shapeOf(weights);
  TensorElement element = findSource(weights, symbols);
  auto gather = element.tensor.getDefiningOp<GatherOp>();
  auto isLarge = [](const Dim &side) { return side.getConstant().value_or(0) >= leastSide; };
  if (!gather || gather.getIndices().size() != 1 || rankOf(gather.getSource()) != 3 ||
      domain[0] == 0 || !llvm::all_of(domain.drop_front(), isLarge) ||
      elementTypeOf(rows) != elementTypeOf(weights) || !typeOf(rows).getComputeType().isF32() ||
      isCode(elementTypeOf(rows)) || variesAlong(findSource(rows, symbols), 1))
    return std::nullopt;

  Value source = gather.getSource();
  SmallVector<int64_t> order(3, -1);
  for (auto [axis, subscript] : llvm::enumerate(gather.getSubscripts()))
    for (unsigned own : {0, 1, 2})
      if (subscript.index ? own == 0
                          : own > 0 && element.index[subscript.axis] == Dim::coordinate(own) &&
                                shapeOf(source)[axis] == domain[own])
        order[own] = axis;
  if (llvm::is_contained(order, -1))
    return std::nullopt;
  int64_t groups = shapeOf(source)[order[0]].getConstant().value_or(0);
  Value choices = Ingredient{gather.getIndices()[0], peelViews(weights).views}.create(builder, 0);
  TensorElement choice = findSource(choices, symbols);
  if (groups < 2 || groups > mostGroups || domain[1].constantTerm() > INT32_MAX / groups ||
      variesAlong(choice, 1) || variesAlong(choice, 2))
    return std::nullopt;

  TensorType stack = typeOf(source).withShape({groups, domain[1], domain[2]});
  return ChosenProduct{builder.reshape(builder.sliceAxis(rows, 1, 0, 1), {domain[0], domain[2]}),
                       builder.reshape(builder.slice(choices, {domain[0], 1, 1}), {domain[0]}),
                       TransposeOp::create(builder, stack, source, order)};
}

/// Whether they differ only in their shapes, and in the messages of their checks.
bool computeAlike(MapOp a, MapOp b) {
  auto withoutMessages = [](MapOp map) {
    OwningOpRef<MapOp> copy = map.clone();
    copy->walk([](CheckOp check) {
      check.setBefore("");
      check.setAfter("");
    });
    return copy;
  };
  return elementTypeOf(a) == elementTypeOf(b) &&
         OperationEquivalence::isRegionEquivalentTo(&withoutMessages(a)->getRegion(),
                                                    &withoutMessages(b)->getRegion(),
                                                    OperationEquivalence::IgnoreLocations);
}

bool areSame(TensorElement a, TensorElement b, const Ranges &ranges, int depth) {
  a = skipViews(a, ranges);
  b = skipViews(b, ranges);
  if (a == b)
    return true;
  auto first = a.tensor.getDefiningOp<MapOp>(), second = b.tensor.getDefiningOp<MapOp>();
  return depth > 0 && first && second && computeAlike(first, second) &&
         llvm::all_of(llvm::zip_equal(first.getInputs(), second.getInputs()), [&](auto inputs) {
           return areSame({std::get<0>(inputs), a.index}, {std::get<1>(inputs), b.index}, ranges,
                          depth - 1);
         });
}

} // namespace

std::optional<ChosenProduct> ChosenProduct::match(Operation *op, const Ranges &symbols) {
  TensorBuilder builder(op->getLoc(), op);
  std::optional<Terms> terms =
      TypeSwitch<Operation *, std::optional<Terms>>(op)
          .Case<DotOp, ReduceOp>([&](auto typed) { return findTerms(builder, typed); })
          .Default(std::nullopt);
  for (int side = 0; terms && side < 2; ++side)
    if (auto found = matchFactors(builder, (*terms)[side], (*terms)[1 - side], symbols))
      return found;
  return std::nullopt;
}

bool areSameChoices(Value a, Value b, const Ranges &symbols) {
  // A check, a clamp and a cast or two.
  constexpr int deepestMap = 4;
  Dims at = coordinatesOf(shapeOf(a));
  return shapeOf(a) == shapeOf(b) &&
         areSame({a, at}, {b, at}, symbols.withDomain(shapeOf(a)), deepestMap);
}

} // namespace warpsmith::graph
