// The forward step of planning. Each anchor opens a kernel, and an op joins the latest kernel that
// it depends on if it needs that kernel's values only at the point where they are computed. Kernels
// therefore depend only on earlier ones, and no fusion can close a cycle.

#include "dialects/graph/Control.h"
#include "passes/graph/fusion/Convolution.h"
#include "passes/graph/fusion/KernelSize.h"
#include "passes/graph/fusion/Plan.h"

using namespace mlir;

namespace warpsmith::graph {
namespace {

using MaybeResidence = std::optional<Residence>;

class KernelAssigner {
public:
  KernelAssigner(FusionPlan &plan, bool rowEpilogues) : plan(plan), rowEpilogues(rowEpilogues) {}

  void visit(Operation *op) {
    unsigned level = stageStart;
    for (Value operand : op->getOperands())
      level = std::max(level, plan.levels.lookup(operand));
    if (plan.isInsideAttention(op)) {
      plan.levels[op->getResult(0)] = level;
      return;
    }

    whyApart = "it reads elements at other points than where this kernel computes them";
    MaybeResidence residence =
        TypeSwitch<Operation *, MaybeResidence>(op)
            .Case<GatherOp, MapOp, ReduceOp>([&](auto typed) { return assign(typed, level); })
            .Case<DotOp, ScanOp>([&](auto typed) { return assign(typed); })
            .Case<ReshapeOp, TransposeOp, BroadcastOp>([&](auto view) {
              const Residence *source = findInStage(view.getInput());
              return source ? assign(view, *source) : std::nullopt;
            })
            .Default(std::nullopt);
    for (Value operand : op->getOperands())
      if (Kernel *kernel = plan.kernelOf(operand);
          kernel && !(residence && residence->kernel == kernel))
        plan.whyApart[{operand, op}] =
            kernel->level < level ? "it also needs the result of a later kernel" : whyApart;
    if (auto scatter = dyn_cast<ScatterOp>(op))
      level = open(op, shapeOf(scatter.getUpdates())).level;
    else if (!isPrimitive(op))
      level = open(op, {}).level;
    if (isControl(op))
      stageStart = level;

    if (residence) {
      level = residence->kernel->level;
      residence->kernel->size += sizeOf(op);
      residence->kernel->reductions += isa<ReduceOp>(op);
      plan.residences[op->getResult(0)] = *residence;
    }
    for (Value result : op->getResults())
      plan.levels[result] = level;
  }

private:
  /// Work must not join a kernel of an earlier stage, which may not know its symbols.
  const Residence *findInStage(Value tensor) const {
    return plan.levels.lookup(tensor) > stageStart ? plan.findResidence(tensor) : nullptr;
  }

  Kernel &open(Operation *anchor, ArrayRef<Dim> domain) {
    Kernel &kernel = plan.kernels.emplace_back();
    kernel.anchor = anchor;
    kernel.ranges = plan.ranges.withDomain(domain);
    kernel.level = plan.kernels.size();
    return *(plan.anchors[anchor] = &kernel);
  }

  /// The residence of a tensor whose `axis` runs along the kernel's rows.
  static Residence alongRows(Kernel &kernel, ArrayRef<Dim> shape, size_t axis) {
    Dims index = coordinatesOf(kernel.domain());
    std::rotate(index.begin() + axis, index.end() - 1, index.end());
    return {&kernel, index, linearize(moveToBack(coordinatesOf(shape), axis), kernel.domain())};
  }

  static Dims moveToBack(ArrayRef<Dim> values, size_t axis) {
    Dims moved(values);
    std::rotate(moved.begin() + axis, moved.begin() + axis + 1, moved.end());
    return moved;
  }

  MaybeResidence assign(DotOp op) {
    ArrayRef<Dim> shape = shapeOf(op);
    Kernel &kernel = open(op, shape);
    if (Attention *attention = plan.findAttention(op))
      attention->region = {.ranges = plan.ranges.withDomain(shapeOf(op.getLhs())),
                           .level = kernel.level - 1,
                           .position = UINT_MAX};
    return alongRows(kernel, shape, shape.size() - 1);
  }

  MaybeResidence assign(ScanOp op) {
    whyApart = "it scans along rows, which takes a kernel of its own";
    return alongRows(open(op, moveToBack(shapeOf(op), op.getAxis())), shapeOf(op), op.getAxis());
  }

  static bool hasRoomToReduce(const Kernel &kernel) {
    return kernel.reductions < getMostReductions(kernel.domain().back());
  }

  /// Whether the rows of its kernel run along `axis` of a resident.
  static bool hasRowsAlong(const Residence &input, ArrayRef<Dim> shape, size_t axis) {
    unsigned last = input.kernel->domain().size() - 1;
    auto usesLast = [&](const Dim &coordinate) { return coordinate.dependsOn(last); };
    return !input.isPerRow && input.index[axis] == Dim::coordinate(last) &&
           shape[axis] == input.kernel->domain().back() &&
           llvm::count_if(input.index, usesLast) == 1;
  }

  /// Why the kernel of a resident cannot reduce it along `axis`. Empty if it can.
  std::string whyNotReduced(const Residence &input, ArrayRef<Dim> shape, size_t axis) const {
    const Kernel &kernel = *input.kernel;
    auto dot = dyn_cast<DotOp>(kernel.anchor);
    if (!isa<ReduceOp>(kernel.anchor) && !(dot && rowEpilogues))
      return "it reduces, and this kernel takes no reductions";
    if (!hasRowsAlong(input, shape, axis))
      return "it reduces along other rows than this kernel's";
    if (!hasRoomToReduce(kernel))
      return fmt::format("it reduces, and {} reductions fill this kernel", kernel.reductions);
    return dot ? whyNoRowEpilogue(dot, kernel.domain()) : "";
  }

  std::string whyNoRowEpilogue(DotOp dot, ArrayRef<Dim> domain) const {
    constexpr int64_t fewRows = 2048, largeFactor = 1 << 17;
    if (plan.findAttention(dot))
      return "it reduces along rows, which an attention's epilogue cannot";
    if (!fitsOneTile(domain.back()))
      return fmt::format("it reduces whole rows, and a row of {} does not fit a tile of at most {}",
                         domain.back(), maxColumnsInOneTile);
    if (plan.ranges.bounds(product(domain.drop_back())).hi <= fewRows &&
        plan.ranges.bounds(shapeOf(dot.getLhs()).back() * domain.back()).lo > largeFactor)
      return "it reduces whole rows, and so few rows in tiles that span N would leave this large "
             "right factor to a few SMs";
    return "";
  }

  /// The slice of a product's result that a reduction's terms are made from alone, or null.
  SliceOp findProjection(Operation *reduce) const {
    Operation *op = reduce->getOperand(0).getDefiningOp();
    while (isa_and_present<MapOp, ReshapeOp, TransposeOp>(op) && op->getNumOperands() > 0 &&
           llvm::all_equal(op->getOperands()))
      op = op->getOperand(0).getDefiningOp();
    auto slice = dyn_cast_if_present<SliceOp>(op);
    const Kernel *kernel = slice ? plan.kernelOf(slice.getInput()) : nullptr;
    return kernel && isa<DotOp>(kernel->anchor) ? slice : nullptr;
  }

  /// Norms of the heads of Q and of K stay apart, so that each can join the projection's epilogue.
  bool areOfTwoProjections(Operation *a, Operation *b) const {
    SliceOp ofA = findProjection(a), ofB = findProjection(b);
    return ofA && ofB && ofA != ofB && ofA.getInput() == ofB.getInput();
  }

  MaybeResidence assign(ReduceOp op, unsigned level) {
    ArrayRef<Dim> shape = shapeOf(op.getInput());
    size_t axis = op.getAxis();
    Dims domain = moveToBack(shape, axis);
    const Residence *resident = findInStage(op.getInput());
    Kernel *latest = plan.kernels.empty() ? nullptr : &plan.kernels.back();

    Residence result;
    if (resident && (whyApart = whyNotReduced(*resident, shape, axis)).empty())
      result = *resident;
    else if (latest && isa<ReduceOp>(latest->anchor) && level < latest->level &&
             latest->domain() == ArrayRef(domain) && hasRoomToReduce(*latest) &&
             !areOfTwoProjections(latest->anchor, op))
      result = alongRows(*latest, shape, axis); // Side by side, as mean(x) and mean(x*x) are.
    else
      result = alongRows(open(op, domain), shape, axis);

    result.index[axis] = 0;
    result.point = floorDiv(result.point.substituteCoordinate(axis, 0), shape[axis]);
    result.isPerRow = true;
    return result;
  }

  /// The residence of a tensor that has an element for each row of the kernel, in their order.
  static Residence perRow(Kernel &kernel, ArrayRef<Dim> shape) {
    ArrayRef<Dim> rows = kernel.domain().drop_back();
    return {&kernel, reshapeIndex(coordinatesOf(rows), rows, shape, kernel.ranges), rowMajor(shape),
            /*isPerRow=*/true};
  }

  MaybeResidence assign(MapOp op, unsigned level) {
    if (DotOp output = plan.findOutputBeside(op))
      return perRow(*plan.anchors[output], shapeOf(op));
    return assignPointwise(op, op.getInputs(), level);
  }

  /// Looking codes up in a table is pointwise work.
  MaybeResidence assign(GatherOp op, unsigned level) {
    auto index = op.getIndices().size() == 1 ? op.getIndices()[0].getDefiningOp<MapOp>() : nullptr;
    bool looksUp = op.getSource().getDefiningOp<ConstantOp>() && rankOf(op.getSource()) == 1 &&
                   index && index.getInputs().size() == 1 &&
                   elementTypeOf(index.getInputs()[0]).isInteger(8);
    return looksUp ? assignPointwise(op, op.getIndices(), level) : std::nullopt;
  }

  MaybeResidence assignPointwise(Operation *op, ValueRange inputs, unsigned level) {
    const Residence *shared = nullptr;
    for (Value input : inputs) {
      if (plan.levels.lookup(input) != level)
        continue;
      const Residence *residence = plan.findResidence(input);
      if (!residence || (shared && (shared->index != residence->index ||
                                    shared->isPerRow != residence->isPerRow)))
        return std::nullopt;
      shared = residence;
    }
    whyApart = tooLarge;
    bool fits = shared && shared->kernel->size + sizeOf(op) <= maxKernelSize;
    return fits ? MaybeResidence(*shared) : std::nullopt;
  }

  /// The residence of a view whose elements are those of `source`, at a new index.
  MaybeResidence follow(Operation *view, Residence source, Dims index) {
    ArrayRef<Dim> shape = shapeOf(view->getResult(0));
    Ranges ranges = plan.ranges.withDomain(shape);
    source.index = std::move(index);
    source.point = ranges.simplify(
        source.point.substituteCoordinates(sourceIndex(view, coordinatesOf(shape), ranges)));
    if (isUnwieldy(source.index) || isUnwieldy(source.point))
      return std::nullopt;
    return source;
  }

  MaybeResidence assign(ReshapeOp op, const Residence &source) {
    return follow(
        op, source,
        reshapeIndex(source.index, shapeOf(op.getInput()), shapeOf(op), source.kernel->ranges));
  }

  /// Whether the op moves the channels of a large output to the front. A product would store them
  /// an element at a time, where a kernel of its own transposes whole tiles.
  bool leavesChannelsLast(TransposeOp op, const Kernel &kernel) const {
    constexpr int64_t manyChannels = 16, manyElements = 1 << 20, typicalExtent = 64;
    return convolves && isa<DotOp>(kernel.anchor) && op.getPermutation().back() + 1 != rankOf(op) &&
           llvm::all_of(op->getUsers(), llvm::IsaPred<func::ReturnOp>) &&
           plan.ranges.bounds(kernel.domain().back()).lo >= manyChannels &&
           getTypicalValue(product(shapeOf(op)), plan.ranges, typicalExtent) >= manyElements;
  }

  MaybeResidence assign(TransposeOp op, const Residence &source) {
    if (leavesChannelsLast(op, *source.kernel)) {
      whyApart = "it moves the channels first, which a convolution would store one by one";
      return std::nullopt;
    }
    Dims index;
    for (int64_t axis : op.getPermutation())
      index.push_back(source.index[axis]);
    return follow(op, source, index);
  }

  /// A broadcast stays if it repeats nothing, or spreads a value of each row along that row, which
  /// may take several axes.
  MaybeResidence assign(BroadcastOp op, const Residence &source) {
    size_t added = rankOf(op) - rankOf(op.getInput());
    Dims index(added, 0);
    llvm::append_range(index, source.index);
    MaybeResidence result = follow(op, source, index);

    auto axes = llvm::filter_to_vector(llvm::seq<size_t>(rankOf(op)), [&](size_t axis) {
      return shapeOf(op)[axis] != (axis < added ? 1 : shapeOf(op.getInput())[axis - added]);
    });
    if (axes.empty())
      return result;
    Dims row = llvm::map_to_vector<4>(axes, [&](size_t axis) { return shapeOf(op)[axis]; });
    const Kernel &kernel = *source.kernel;
    if (!result || !result->isPerRow || product(row) != kernel.domain().back())
      return std::nullopt;
    Dims inRow = delinearize(kernel.lastCoordinate(), row, kernel.ranges);
    for (auto [axis, extent, coordinate] : llvm::zip_equal(axes, row, inRow)) {
      result->index[axis] = coordinate;
      result->point = result->point * extent + Dim::coordinate(axis);
    }
    result->isPerRow = false;
    return result;
  }

  FusionPlan &plan;
  bool rowEpilogues, convolves = hasWindows(plan.body);
  /// The level of the latest control op.
  unsigned stageStart = 0;
  /// Why the op being visited does not join the kernel of its latest operands, if it does not.
  std::string whyApart;
};

/// Takes work out of a kernel again if all it adds there is a store. For example, a product should
/// store `x`, and leave `x*x` to the norm that reads both.
class Evictor {
public:
  explicit Evictor(FusionPlan &plan) : plan(plan) {}

  void run() {
    for (Operation &op : llvm::reverse(plan.body))
      if (isResident(&op) && leavesKernel(op.getResult(0)))
        leaving.insert(op.getResult(0));
    for (Operation &op : plan.body)
      if (isResident(&op) && (isRecomputable(&op) || leaving.contains(op.getResult(0))))
        available.insert(op.getResult(0));
    for (Operation &op : llvm::reverse(plan.body))
      if (isResident(&op) && !isNeededInKernel(op.getResult(0)) &&
          (isView(&op) || isWidening(&op) || isDequantizing(&op) || isRecomputable(&op)))
        plan.residences.erase(op.getResult(0));
  }

private:
  bool isResident(Operation *op) const {
    return op->getNumResults() == 1 && plan.kernelOf(op->getResult(0));
  }

  bool isBeside(Value tensor, Operation *user) const {
    return isResident(user) && plan.kernelOf(user->getResult(0)) == plan.kernelOf(tensor);
  }

  bool leavesKernel(Value tensor) const {
    return llvm::any_of(tensor.getUsers(), [&](Operation *user) {
      return !isBeside(tensor, user) || (isView(user) && leaving.contains(user->getResult(0)));
    });
  }

  /// Whether another kernel could compute this from what is stored anyway.
  bool isRecomputable(Operation *op) const {
    return (isView(op) || isa<MapOp>(op)) && !plan.findOutputBeside(op) &&
           llvm::all_of(op->getOperands(), [&](Value operand) {
             return !isBeside(operand, op) || available.contains(operand);
           });
  }

  static bool isWidening(Operation *op) {
    auto map = dyn_cast<MapOp>(op);
    return map && map.getInputs().size() == 1 && isa<BlockArgument>(map.getYielded()) &&
           elementTypeOf(map).getIntOrFloatBitWidth() >
               elementTypeOf(map.getInputs()[0]).getIntOrFloatBitWidth();
  }

  /// Whether the op only gives 8-bit integers their zero point and scale, so that readers can.
  bool isDequantizing(Operation *op) const {
    if (!isa<MapOp>(op) || elementTypeOf(op->getResult(0)).getIntOrFloatBitWidth() <= 8)
      return false;
    std::optional<Dequantization> parts =
        matchIntegerCodes(op->getResult(0), std::nullopt, plan.ranges);
    return parts && llvm::is_contained(op->getOperands(), parts->codes.source);
  }

  bool isNeededInKernel(Value tensor) const {
    return !plan.buffersOf(tensor).empty() || llvm::any_of(tensor.getUsers(), [&](Operation *user) {
      return isBeside(tensor, user) || isa<DotOp, ScatterOp, UnfoldOp>(user) || !isPrimitive(user);
    });
  }

  FusionPlan &plan;
  DenseSet<Value> leaving, available;
};

} // namespace

void assignKernels(FusionPlan &plan, bool rowEpilogues) {
  KernelAssigner assigner(plan, rowEpilogues);
  for (Operation &op : plan.body.without_terminator())
    assigner.visit(&op);
  Evictor(plan).run();
}

} // namespace warpsmith::graph
