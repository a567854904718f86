// Rewrites of primitives that leave the planner fewer cases.

#include "dialects/graph/evaluate/Evaluate.h"
#include "passes/graph/fusion/Plan.h"
#include "passes/graph/fusion/Steps.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace warpsmith::graph {
namespace {

bool isEmpty(Value tensor) { return llvm::is_contained(shapeOf(tensor), 0); }

/// A tensor full of what reducing nothing gives.
Value createFill(OpBuilder &builder, Location loc, TensorType type,
                 ReduceKind kind = ReduceKind::Sum) {
  Type scalar = type.getComputeType();
  return MapOp::create(builder, loc, type, {}, [&](OpBuilder &inner, Location, ValueRange) {
    return arith::ConstantOp::create(inner, loc, toAttribute(getIdentity(kind, scalar), scalar));
  });
}

Value createCopy(OpBuilder &builder, Location loc, TensorType type, Value source) {
  if (isEmpty(source))
    return createFill(builder, loc, type);
  return MapOp::create(builder, loc, type, source,
                       [](OpBuilder &, Location, ValueRange elements) { return elements[0]; });
}

/// A product of depth 1 has nothing to sum.
Value createOuterProduct(OpBuilder &builder, DotOp dot) {
  TensorType spread = typeOf(dot.getLhs()).withShape(shapeOf(dot));
  auto factors = llvm::map_to_vector(dot.getOperands(), [&](Value factor) -> Value {
    return BroadcastOp::create(builder, dot.getLoc(), spread, factor);
  });
  return MapOp::create(builder, dot.getLoc(), dot.getType(), factors,
                       [](OpBuilder &inner, Location loc, ValueRange elements) {
                         return arith::MulFOp::create(inner, loc, elements[0], elements[1]);
                       });
}

/// The multiplication or division, if the map is nothing but one by a moderate constant.
Operation *matchScaling(MapOp map) {
  if (!map || map.getInputs().size() != 1 || map.getInputs()[0].getType() != map.getType())
    return nullptr;
  Operation *scaling = map.getYielded().getDefiningOp();
  if (!isa_and_present<arith::MulFOp, arith::DivFOp>(scaling))
    return nullptr;
  bool scaleFirst = isa<arith::MulFOp>(scaling) && isa<BlockArgument>(scaling->getOperand(1));
  FloatAttr scale;
  if (!isa<BlockArgument>(scaling->getOperand(scaleFirst)) ||
      !matchPattern(scaling->getOperand(!scaleFirst), m_Constant(&scale)))
    return nullptr;
  constexpr double limit = 1024;
  double size = std::abs(scale.getValueAsDouble());
  return 1 / limit <= size && size <= limit ? scaling : nullptr;
}

/// `(c*a) . b` becomes `c*(a . b)`, so that the product can read `a` where it is.
void scaleAfterProduct(OpBuilder &builder, DotOp dot) {
  for (OpOperand &factor : dot->getOpOperands()) {
    auto map = factor.get().getDefiningOp<MapOp>();
    if (!matchScaling(map))
      continue;
    factor.set(map.getInputs()[0]);
    builder.setInsertionPointAfter(dot);
    auto scaled = cast<MapOp>(builder.clone(*map));
    scaled.getResult().setType(dot.getType());
    dot.getResult().replaceAllUsesWith(scaled);
    scaled.setOperand(0, dot);
    dot.getResult().setType(dot.getType().withElementType(dot.getType().getComputeType()));
  }
}

/// A simpler equivalent of an op that has nothing, or only one thing, to work on; or null.
Value replaceTrivial(OpBuilder &builder, Operation *op) {
  Location loc = op->getLoc();
  TensorType type = typeOf(op->getResult(0));
  if (isEmpty(op->getResult(0)))
    return createFill(builder, loc, type);
  return TypeSwitch<Operation *, Value>(op)
      .Case([&](DotOp dot) -> Value {
        if (isEmpty(dot.getLhs()))
          return createFill(builder, loc, type);
        return shapeOf(dot.getLhs()).back() == 1 ? createOuterProduct(builder, dot) : nullptr;
      })
      .Case([&](ReduceOp reduce) -> Value {
        if (isEmpty(reduce.getInput()))
          return createFill(builder, loc, type, reduce.getKind());
        bool isLone = shapeOf(reduce.getInput())[reduce.getAxis()] == 1;
        return isLone ? createCopy(builder, loc, type, reduce.getInput()) : nullptr;
      })
      .Case([&](ScanOp scan) -> Value {
        return type.getDim(scan.getAxis()) == 1 ? scan.getInput() : nullptr;
      })
      .Case([&](ScatterOp scatter) -> Value {
        return isEmpty(scatter.getUpdates()) ? scatter.getDest() : nullptr;
      })
      .Default(nullptr);
}

/// A scatter works in place, and each output is a buffer that one kernel fills.
void insertCopies(OpBuilder &builder, Block &body) {
  auto copy = [&](OpOperand &use) {
    builder.setInsertionPoint(use.getOwner());
    use.set(createCopy(builder, use.get().getLoc(), typeOf(use.get()), use.get()));
  };
  for (ScatterOp scatter : body.getOps<ScatterOp>())
    if (!scatter.getDest().getDefiningOp<ScatterOp>() || !scatter.getDest().hasOneUse())
      copy(scatter.getDestMutable());

  DenseSet<Value> taken;
  for (OpOperand &output : body.getTerminator()->getOpOperands()) {
    Value source = skipReshapes(output.get());
    bool isComputed = source.getDefiningOp() && !source.getDefiningOp<ConstantOp>();
    if (!isComputed || (isGiven(source) && source != output.get()) || !taken.insert(source).second)
      copy(output);
  }
}

} // namespace

void prepareForFusion(Block &body) {
  OpBuilder builder(body.getParentOp()->getContext());
  for (Operation &op : llvm::make_early_inc_range(body)) {
    if (!isPrimitive(&op) || isa<ConstantOp>(op))
      continue;
    builder.setInsertionPoint(&op);
    if (Value simpler = replaceTrivial(builder, &op))
      op.getResult(0).replaceAllUsesWith(simpler);
    else if (auto dot = dyn_cast<DotOp>(op))
      scaleAfterProduct(builder, dot);
  }
  eraseUnusedOps(body);
  insertCopies(builder, body);
  eraseUnusedOps(body);
}

} // namespace warpsmith::graph
