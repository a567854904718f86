// `--graph-prepare`: rewrites primitives so that the planner has fewer cases.

#include "dialects/graph/Control.h"
#include "dialects/graph/Model.h"
#include "passes/graph/Passes.h"
#include "passes/graph/fusion/KernelSize.h"
#include "passes/graph/fusion/Plan.h"
#include "passes/graph/rewrite/TensorBuilder.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace warpsmith::graph {

#define GEN_PASS_DEF_PREPARE
#include "passes/graph/Passes.h.inc"

namespace {

bool isEmpty(Value tensor) { return llvm::is_contained(shapeOf(tensor), 0); }

Value createCopy(TensorBuilder &builder, TensorType type, Value source) {
  return isEmpty(source) ? builder.identity(type) : builder.copy(source, type.getElementType());
}

/// A product of depth 1 has nothing to sum.
Value createOuterProduct(TensorBuilder &builder, DotOp dot) {
  Value left = builder.broadcast(dot.getLhs(), shapeOf(dot));
  Value right = builder.broadcast(dot.getRhs(), shapeOf(dot));
  return builder.multiply(elementTypeOf(dot), left, right);
}

bool isScaling(MapOp map) {
  return map && map.getInputs().size() == 1 && map.getInputs()[0].getType() == map.getType() &&
         elementTypeOf(map).isF16() && getModerateScale(map.getYielded().getDefiningOp());
}

/// `(c*a) . b` becomes `c*(a . b)`, so that the product can read `a` where it is. Only with f16
/// factors does the sum have room for that, at both ends of its range.
void scaleAfterProduct(OpBuilder &builder, DotOp dot) {
  for (OpOperand &factor : dot->getOpOperands()) {
    auto map = factor.get().getDefiningOp<MapOp>();
    if (!isScaling(map))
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

/// Whether the op is a slice that takes half of each row.
bool isHalfOfRows(Operation *op) {
  auto slice = dyn_cast<SliceOp>(op);
  return slice && shapeOf(slice).drop_back() == shapeOf(slice.getInput()).drop_back() &&
         2 * shapeOf(slice).back() == shapeOf(slice.getInput()).back() &&
         llvm::all_of(slice.getSteps(), [](int64_t step) { return step == 1; });
}

/// Whether `a` and `b` meet in one of the few maps that follow them.
bool meetSoon(Value a, Value b) {
  auto following = [](Value start) {
    constexpr size_t limit = 16;
    llvm::SmallSetVector<Value, limit> found;
    found.insert(start);
    for (size_t i = 0; i < found.size() && i < limit; ++i)
      for (Operation *user : found[i].getUsers())
        if (isa<MapOp>(user))
          found.insert(user->getResult(0));
    return found;
  };
  auto afterA = following(a);
  return llvm::any_of(following(b), [&](Value value) { return afterA.contains(value); });
}

/// A gate and its other factor may come as the halves of one product's rows. Slicing the weights
/// instead gives two products, which become one `graph.gated`.
void splitGatedProduct(DotOp dot) {
  SmallVector<Operation *> chain{dot};
  while (chain.back()->hasOneUse()) {
    Operation *next = *chain.back()->user_begin();
    if (!isa<MapOp, ReshapeOp>(next) || rankOf(next->getResult(0)) == 0 ||
        shapeOf(next->getResult(0)).back() != shapeOf(dot).back())
      return;
    chain.push_back(next);
  }
  auto halves = llvm::to_vector(chain.back()->getUsers());
  if (halves.size() != 2 || !llvm::all_of(halves, isHalfOfRows) ||
      !meetSoon(halves[0]->getResult(0), halves[1]->getResult(0)))
    return;

  for (auto half : llvm::map_range(halves, llvm::CastTo<SliceOp>)) {
    auto halved = [&](Value tensor) {
      Dims shape(shapeOf(tensor));
      shape.back() = shapeOf(half).back();
      return typeOf(tensor).withShape(shape);
    };
    TensorBuilder builder(half.getLoc(), half);
    auto slice = [&](Value tensor) {
      return builder.slice(tensor, halved(tensor).getShape(), half.getStarts().back());
    };
    IRMapping narrower;
    for (Operation *op : chain) {
      auto operands = llvm::map_to_vector(op->getOpOperands(), [&](OpOperand &use) {
        if (op == dot && use.getOperandNumber() == 0)
          return use.get();
        return narrower.contains(use.get()) ? narrower.lookup(use.get()) : slice(use.get());
      });
      Operation *copy = builder.clone(*op, narrower);
      copy->setOperands(operands);
      copy->getResult(0).setType(halved(op->getResult(0)));
    }
    half.replaceAllUsesWith(narrower.lookup(half.getInput()));
  }
}

/// A simpler equivalent of an op that has nothing, or only one thing, to work on; or null.
Value replaceTrivial(TensorBuilder &builder, Operation *op) {
  TensorType type = typeOf(op->getResult(0));
  if (isEmpty(op->getResult(0)))
    return builder.identity(type);
  return TypeSwitch<Operation *, Value>(op)
      .Case([&](DotOp dot) -> Value {
        if (isEmpty(dot.getLhs()))
          return builder.identity(type);
        if (shapeOf(dot.getLhs()).back() == 1)
          return createOuterProduct(builder, dot);
        // One row and one column would use one element of a tile. As a reduction they also fuse
        // with their neighbours, so that attention over a single key is one kernel.
        bool isLone = product(type.getShape().take_back(2)) == 1;
        return isLone ? createSumOfTerms(builder, dot) : nullptr;
      })
      .Case([&](ReduceOp reduce) -> Value {
        if (isEmpty(reduce.getInput()))
          return builder.identity(type, reduce.getKind());
        bool isLone = shapeOf(reduce.getInput())[reduce.getAxis()] == 1;
        return isLone ? createCopy(builder, type, reduce.getInput()) : nullptr;
      })
      .Case([&](ScanOp scan) -> Value {
        return type.getDim(scan.getAxis()) == 1 ? scan.getInput() : nullptr;
      })
      .Case([&](ScatterOp scatter) -> Value {
        return isEmpty(scatter.getUpdates()) ? scatter.getDest() : nullptr;
      })
      .Default(nullptr);
}

/// Copies what a scatter would overwrite in place, and each output that no kernel fills alone.
void insertCopies(Block &body) {
  auto copy = [&](OpOperand &use) {
    TensorBuilder builder(use.get().getLoc(), use.getOwner());
    use.set(createCopy(builder, typeOf(use.get()), use.get()));
  };
  for (ScatterOp scatter : body.getOps<ScatterOp>())
    if (!scatter.getDest().getDefiningOp<ScatterOp>() || !scatter.getDest().hasOneUse())
      copy(scatter.getDestMutable());

  DenseSet<Value> taken;
  bool hasStages = hasControl(cast<func::FuncOp>(body.getParentOp()));
  for (OpOperand &output : body.getTerminator()->getOpOperands()) {
    Value source = skipReshapes(output.get());
    bool isComputed = source.getDefiningOp() && !source.getDefiningOp<ConstantOp>();
    // The kernel of an earlier stage might not know the shape that a reshape gives the output.
    bool keepsShape = isGiven(source) || hasStages;
    if (!isComputed || (keepsShape && source != output.get()) || !taken.insert(source).second)
      copy(output);
  }
}

struct Prepare : impl::PrepareBase<Prepare> {
  void rewrite(Block &body, const Ranges &) override {
    for (Operation &op : llvm::make_early_inc_range(body)) {
      if (!isPrimitive(&op) || isa<ConstantOp>(op))
        continue;
      TensorBuilder builder(op.getLoc(), &op);
      if (Value simpler = replaceTrivial(builder, &op))
        op.getResult(0).replaceAllUsesWith(simpler);
      else if (auto dot = dyn_cast<DotOp>(op))
        scaleAfterProduct(builder, dot);
    }
    eraseDeadOps(body);
    for (DotOp dot : llvm::to_vector(body.getOps<DotOp>()))
      splitGatedProduct(dot);
    eraseDeadOps(body);
    splitWideConcats(body);
    insertCopies(body);
    eraseDeadOps(body);
  }
};

} // namespace

std::optional<double> getModerateScale(Operation *scalarOp) {
  if (!isa_and_present<arith::MulFOp, arith::DivFOp>(scalarOp))
    return std::nullopt;
  bool multiplies = isa<arith::MulFOp>(scalarOp);
  bool scaleFirst = multiplies && isa<BlockArgument>(scalarOp->getOperand(1));
  FloatAttr constant;
  if (!isa<BlockArgument>(scalarOp->getOperand(scaleFirst)) ||
      !matchPattern(scalarOp->getOperand(!scaleFirst), m_Constant(&constant)))
    return std::nullopt;
  constexpr double limit = 1024;
  double scale = multiplies ? constant.getValueAsDouble() : 1 / constant.getValueAsDouble();
  bool isModerate = 1 / limit <= std::abs(scale) && std::abs(scale) <= limit;
  return isModerate ? std::optional(scale) : std::nullopt;
}

} // namespace warpsmith::graph
