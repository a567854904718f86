// `--graph-form-recurrences`. A copy of a loop's body takes its product as an argument, and is then
// all pointwise work, which fusion's scalariser turns into the op's body.

#include "dialects/graph/Checks.h"
#include "dialects/graph/Constants.h"
#include "dialects/graph/Control.h"
#include "dialects/graph/Model.h"
#include "dialects/graph/Recurrence.h"
#include "passes/graph/Passes.h"
#include "passes/graph/fusion/Plan.h"
#include "passes/graph/simplify/Rewrites.h"

#include "mlir/IR/IRMapping.h"

#include <set>

using namespace mlir;

namespace warpsmith::graph {

#define GEN_PASS_DEF_FORMRECURRENCES
#include "passes/graph/Passes.h.inc"

namespace {

/// The same elements in the same order, perhaps stored as another type.
Value skipCopies(Value tensor) {
  tensor = skipReshapes(tensor);
  auto map = tensor.getDefiningOp<MapOp>();
  auto element = map ? dyn_cast<BlockArgument>(map.getYielded()) : nullptr;
  return element ? skipCopies(map.getOperand(element.getArgNumber())) : tensor;
}

/// Whether the op is a constant, or spreads or converts one.
bool isKnown(Operation *op) {
  if (auto constant = dyn_cast_if_present<ConstantOp>(op))
    return hasData(constant);
  return isa_and_present<BroadcastOp, MapOp, ReshapeOp>(op) && op->getNumOperands() <= 1 &&
         typeOf(op->getResult(0)).getStaticShape() &&
         llvm::all_of(op->getOperands(), [](Value x) { return isKnown(x.getDefiningOp()); });
}

class Former {
public:
  Former(LoopOp loop, bool hasClusters)
      : loop(loop), hasClusters(hasClusters), step(loop.getFunction().clone()), body(step->front()),
        outer(loop->getParentOfType<func::FuncOp>()), carried(loop.getCarried()) {}

  /// Null if the loop must stay. The caller erases it otherwise.
  RecurrenceOp run() {
    if (!repeatsPointwiseWork() || !staysShort() || !needsNoChecks())
      return nullptr;
    auto dots = llvm::to_vector(body.getOps<DotOp>());
    shape = Dims(dots.empty() ? shapeOf(body.getArgument(0)) : shapeOf(dots.front().getLhs()));
    if (shape.empty())
      shape = {1};
    auto hasOwnPoints = [&](Value x) { return typeOf(x).getNumElements() == product(shape); };
    if (!llvm::all_of(body.getTerminator()->getOperands(), hasOwnPoints) || dots.size() > 1 ||
        (!dots.empty() && !takeProduct(dots.front())))
      return nullptr;
    Dims domain{loop.getCount()};
    domain.append(shape);
    ranges = getRanges(*step).withDomain(domain);
    Draft draft = scalarizeStep();
    return bindLoads(draft) ? create(draft) : nullptr;
  }

private:
  bool repeatsPointwiseWork() {
    auto isEmptyOrPacked = [](Value x) {
      return llvm::is_contained(shapeOf(x), 0) || getStorageBits(elementTypeOf(x)) < 8;
    };
    auto fits = [&](Operation &op) {
      return isPrimitive(&op) && !isa<ReduceOp, ScanOp, ScatterOp, UnfoldOp>(op) &&
             !isEmptyOrPacked(op.getResult(0));
    };
    return !loop.getConditional() && carried > 0 &&
           !getRanges(outer).symbols().contains(loop.getSymbol()) &&
           llvm::none_of(body.getArguments(), isEmptyOrPacked) &&
           llvm::all_of(body.without_terminator(), fits);
  }

  /// A tensor is computed once for each way in which views lead to it from the results. LLVM and
  /// ptxas take more than linear time in a kernel's length.
  bool staysShort() {
    constexpr int mostCopies = 512;
    DenseMap<Value, std::set<int>> ways;
    int copies = 0, numbered = 0;
    for (Value result : body.getTerminator()->getOperands())
      ways[result] = {0};
    for (Operation &op : llvm::reverse(body.without_terminator()))
      for (int way : ways.lookup(op.getResult(0))) {
        if (++copies > mostCopies)
          return false;
        for (Value operand : op.getOperands())
          ways[operand].insert(isa<MapOp>(op) ? way : ++numbered);
      }
    return true;
  }

  /// Whether each requirement of the body holds in every round, so that the host need not look.
  bool needsNoChecks() {
    Ranges rounds = getRanges(outer).withDomain(loop.getCount());
    SmallVector<RequireAttr> known = getRequirements(outer);
    return llvm::all_of(getRequirements(*step), [&](RequireAttr required) {
      Dim slack = inStep(required.getRhs() - required.getLhs());
      return llvm::is_contained(known, required) ||
             (required.getRelation() == Relation::AtMost &&
              (rounds.provablyNonNegative(slack) ||
               rounds.provablyLessOrEqual(loop.getCount() - 1, slack)));
    });
  }

  Dim inStep(const Dim &dim) { return dim.substituteSymbol(loop.getSymbol(), Dim::coordinate(0)); }

  /// Adds the ops that compute a tensor to `weightOps`. False if it changes from round to round.
  bool collectInvariant(Value tensor) {
    Operation *op = tensor.getDefiningOp();
    if (!op)
      return cast<BlockArgument>(tensor).getArgNumber() >= carried;
    auto usesRound = [&](const Dim &dim) { return inStep(dim) != dim; };
    auto slice = dyn_cast<SliceOp>(op);
    if (isa<ExtentOp>(op) || llvm::any_of(shapeOf(tensor), usesRound) ||
        (slice && llvm::any_of(slice.getStarts(), usesRound)))
      return false;
    // In front of the loop, a check would fail even if there were no round.
    if (!getChecks(op).empty() && !getRanges(outer).provablyLess(0, loop.getCount()))
      return false;
    if (weightOps.contains(op))
      return true;
    return llvm::all_of(op->getOperands(), [&](Value x) { return collectInvariant(x); }) &&
           weightOps.insert(op);
  }

  /// Whether one kernel is faster than launches for each step.
  bool paysToKeep(Type factors, int64_t width) {
    // One block reads this many weights in about the time of a step's launches.
    constexpr int64_t ofOneBlock = 1 << 16;
    int64_t mostWeights = hasClusters ? getMostRecurrentWeights(factors) : ofOneBlock;
    if (gates * width > mostWeights / width)
      return false;
    // With more arithmetic a product's own schedules win. Tensor cores put that off, unless some of
    // their weights come from shared memory.
    int64_t count = gates * width * width;
    int64_t mostProducts = factors.isF32() || count > RecurrenceOp::maxWeights ? 1 << 27 : 1 << 28;
    return getRanges(outer).bounds(product(ArrayRef(shape).drop_back())).lo <= mostProducts / count;
  }

  bool takeProduct(DotOp dot) {
    auto state = dyn_cast<BlockArgument>(skipCopies(dot.getLhs()));
    Type factors = elementTypeOf(dot.getRhs());
    auto isFactor = llvm::IsaPred<Float16Type, BFloat16Type, Float32Type>;
    int64_t width = shape.back().getConstant().value_or(INT64_MAX);
    int64_t columns = shapeOf(dot).back().getConstant().value_or(0);
    gates = columns / width;
    if (!state || state.getArgNumber() >= carried || !isFactor(factors) ||
        !isFactor(elementTypeOf(state)) || gates < 1 || gates > RecurrenceOp::maxGates ||
        columns % width || !paysToKeep(factors, width) || !collectInvariant(dot.getRhs()))
      return false;
    multiplied = state.getArgNumber();
    weights = dot.getRhs();
    sums = body.addArgument(dot.getType(), dot.getLoc());
    dot.replaceAllUsesWith(sums);
    return true;
  }

  /// Each result is a copy, which nothing else reads, so all other tensors float.
  Draft scalarizeStep() {
    TensorBuilder builder(loop.getLoc(), body.getTerminator());
    auto results = llvm::map_to_vector(body.getTerminator()->getOperands(), [&](Value result) {
      return builder.copy(builder.reshape(result, shape), elementTypeOf(result));
    });
    body.getTerminator()->setOperands(results);
    FusionPlan plan(body, ranges, Attentions());
    Kernel kernel{.ranges = ranges};
    for (Value result : results)
      plan.residences[result] = {&kernel, point()};
    return scalarize(plan, kernel, results);
  }

  Dims point() const { return Dims(ArrayRef(coordinatesOf(ranges.domain())).drop_front()); }

  /// Replaces the loads of sums by arguments. False if a point needs those of another, or its
  /// state. What a guard excludes is not used, so the guards of such loads can go.
  bool bindLoads(Draft &draft) {
    for (int64_t gate = 0; gate < gates; ++gate)
      draft.body->addArgument(typeOf(sums).getComputeType(), loop.getLoc());
    for (LoadOp load : llvm::make_early_inc_range(draft.body->getOps<LoadOp>())) {
      auto tensor = dyn_cast<BlockArgument>(draft.operands[load.getTensor()]);
      if (!tensor || (tensor != sums && tensor.getArgNumber() >= carried))
        continue;
      Dim own = linearize(point(), tensor == sums ? shapeOf(sums) : ArrayRef(shape));
      std::optional<int64_t> distance = ranges.simplify(load.getOffset() - own).getConstant();
      if (!distance || load->getNumOperands() || (tensor != sums && distance != 0))
        return false;
      load.removeWhereAttr();
      if (tensor != sums)
        continue;
      int64_t width = shape.back().constantTerm();
      if (*distance < 0 || *distance % width || *distance / width >= gates)
        return false;
      load.replaceAllUsesWith(draft.body->getArgument(*distance / width));
      load.erase();
    }
    return true;
  }

  /// The state that is multiplied changes places with the first.
  unsigned reorder(unsigned number) const {
    return number == 0 ? multiplied : number == multiplied ? 0 : number;
  }

  RecurrenceOp create(Draft &draft) {
    TensorBuilder builder(loop.getLoc(), loop);
    IRMapping outside;
    outside.map(body.getArguments().take_front(loop.getNumOperands()), loop.getOperands());
    SmallVector<Value> operands;
    SmallVector<Type> types;
    for (unsigned number = 0; number < loop.getNumResults(); ++number) {
      types.push_back(loop.getType(reorder(number)));
      if (number < carried)
        operands.push_back(prepareState(builder, loop.getOperand(reorder(number))));
    }
    eraseDeadOps(*draft.body);
    DenseMap<Value, unsigned> numbers;
    for (unsigned state = 0; state < carried; ++state)
      numbers[body.getArgument(state)] = reorder(state);
    for (LoadOp load : draft.body->getOps<LoadOp>()) {
      Value tensor = draft.operands[load.getTensor()];
      if (!outside.contains(tensor))
        builder.clone(*tensor.getDefiningOp(), outside);
      if (numbers.try_emplace(tensor, operands.size()).second)
        operands.push_back(outside.lookup(tensor));
      load.setTensor(numbers.at(tensor));
    }
    if (weights)
      operands.push_back(createWeights(builder, outside));

    auto op = RecurrenceOp::create(builder, types, operands, ranges.domain(), carried);
    op.getBodyRegion().push_back(draft.body.release());
    setOffsets(op);
    for (OpResult result : loop.getResults())
      result.replaceAllUsesWith(op.getResult(reorder(result.getResultNumber())));
    for (Value stacked : op.getResults().drop_front(carried))
      absorbViews(stacked);
    return op;
  }

  /// A small state that starts as copies of a constant is stored, which saves a launch to fill it.
  /// That is only for layers with gates, since it and early loads slowed plain ones on an H100.
  Value prepareState(TensorBuilder &builder, Value initial) {
    constexpr int64_t mostElements = 1 << 17;
    Operation *op = initial.getDefiningOp();
    bool isSmall = product(shape).getConstant().value_or(INT64_MAX) <= mostElements;
    Value stored = gates > 1 && isSmall && isKnown(op) && !isa<ConstantOp>(op)
                       ? foldSubgraph(builder, op)
                       : nullptr;
    return stored ? stored : initial;
  }

  /// Gives a result the shape of its only view, if that keeps the order of the elements. An output
  /// of the model would otherwise be copied.
  void absorbViews(Value stacked) {
    while (stacked.hasOneUse() && isa<ReshapeOp, TransposeOp>(*stacked.user_begin())) {
      Operation *view = *stacked.user_begin();
      ArrayRef<Dim> viewed = shapeOf(view->getResult(0));
      if (!areInOneStage(loop->getNextNode(), view) || !isInOrder(view->getResult(0), stacked))
        return;
      stacked.setType(typeOf(stacked).withShape(viewed));
      view->getResult(0).replaceAllUsesWith(stacked);
      view->erase();
    }
  }

  /// Whether views have made `tensor` of all elements of `source`, in the same order.
  bool isInOrder(Value tensor, Value source) {
    TensorElement stored = skipViews({tensor, coordinatesOf(shapeOf(tensor))}, getRanges(outer));
    return stored.tensor == source &&
           linearize(stored.index, shapeOf(source)) == rowMajor(shapeOf(tensor)) &&
           typeOf(source).getNumElements() == typeOf(tensor).getNumElements();
  }

  Value createWeights(TensorBuilder &builder, IRMapping &outside) {
    for (Operation *op : weightOps)
      if (!outside.contains(op->getResult(0)))
        builder.clone(*op, outside);
    Value rows = builder.transpose(outside.lookup(weights));
    // A matrix that is stored transposed is read as it is.
    return isInOrder(rows, skipViews(rows)) ? skipViews(rows) : rows;
  }

  void setOffsets(RecurrenceOp op) {
    rewriteExpressions(*op.getBody(), [&](const Dim &dim) { return inStep(dim); });
    for (LoadOp load : op.getBody()->getOps<LoadOp>())
      if (load.getTensor() < carried)
        load.setOffset(op.getStateOffset());
    for (StoreOp store : op.getBody()->getOps<StoreOp>()) {
      Dim row = store.getTensor() < carried ? 0 : Dim::coordinate(0);
      store.setOffset(row * product(shape) + op.getStateOffset());
      store.setTensor(reorder(store.getTensor()));
    }
  }

  LoopOp loop;
  bool hasClusters;
  OwningOpRef<func::FuncOp> step;
  Block &body;
  func::FuncOp outer;
  unsigned carried;
  /// Of a state.
  Dims shape;
  Ranges ranges;

  // Of the product, if there is one.
  int64_t gates = 0;
  unsigned multiplied = 0;
  Value weights, sums;
  SetVector<Operation *> weightOps;
};

struct FormRecurrences : impl::FormRecurrencesBase<FormRecurrences> {
  using Base::Base;

  void runOnOperation() override {
    SmallVector<LoopOp> loops;
    getOperation().walk([&](LoopOp loop) { loops.push_back(loop); });
    for (LoopOp loop : loops) {
      func::FuncOp step = loop.getFunction();
      if (!Former(loop, clusters).run())
        continue;
      loop.erase();
      if (step.symbolKnownUseEmpty(getOperation()))
        step.erase();
    }
  }
};

} // namespace
} // namespace warpsmith::graph
