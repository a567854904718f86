// Lowers the primitives of one kernel to scalar code. Residents are computed in program order, and
// each pulls the elements it needs through the floating ops above it, down to loads.

#include "dialects/graph/FusionMarks.h"
#include "dialects/graph/evaluate/Array.h"
#include "passes/graph/fusion/Plan.h"
#include "passes/graph/rewrite/ScalarBuilder.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;

namespace warpsmith::graph {
namespace {

/// An element of a tensor. Where a guard is negative the index may lie outside the tensor; the
/// element is not used then, and memory must not be touched.
struct Element {
  Dims index;
  Dims guards;

  bool operator==(const Element &) const = default;
};

class Scalarizer {
public:
  Scalarizer(FusionPlan &plan, const Kernel &kernel, Draft &draft, Block &block, Location loc)
      : plan(plan), kernel(kernel), draft(draft), builder(loc, block, kernel.ranges) {}

  void emitBody(ArrayRef<Value> tensors) {
    if (auto scatter = dyn_cast_if_present<ScatterOp>(kernel.anchor))
      emitScatter(scatter);
    for (Value tensor : tensors)
      emitResident(tensor);
  }

  void emitScore(const Attention &attention) {
    residents[attention.scaled] =
        builder.getBlock()->addArgument(builder.getF32Type(), builder.getLoc());
    YieldOp::create(builder, pull(attention.scores, {attention.getScoreIndex(), {}}));
  }

private:
  const Ranges &ranges() const { return builder.getRanges(); }

  void emitResident(Value tensor) {
    const Dims &index = plan.findResidence(tensor)->index;
    Operation *op = tensor.getDefiningOp();
    builder.setLoc(op->getLoc());
    Value scalar = compute(op, {index, {}});
    residents[tensor] = scalar;
    for (Buffer *buffer : plan.buffersOf(tensor)) {
      StoreOp::create(builder, scalar,
                      address(draft.resultTypes.size(), buffer->layout, {index, {}}));
      draft.resultTypes.push_back(buffer->type);
    }
  }

  void emitScatter(ScatterOp scatter) {
    draft.sources.push_back(scatter.getLoc());
    draft.inPlace = true;
    draft.addOperand(plan.buffersOf(scatter.getDest()).front()->value);
    draft.resultTypes.push_back(scatter.getType());

    Element update{coordinatesOf(kernel.domain()), {}};
    Element target;
    for (auto [subscript, extent] : llvm::zip(scatter.getSubscripts(), shapeOf(scatter)))
      target.index.push_back(
          subscript.index
              ? builder.checkedSubscript(pull(subscript.index, update), extent, target.guards)
              : update.index[subscript.axis]);
    Value scalar = pull(scatter.getUpdates(), update);
    StoreOp::create(builder, scalar, address(0, rowMajor(shapeOf(scatter)), target))
        .setCombine(scatter.getCombine());
  }

  Value pull(Value tensor, const Element &element) {
    if (Value scalar = residents.lookup(tensor))
      return scalar;
    for (const auto &[known, scalar] : pulled[tensor])
      if (known == element || (known.index == element.index && known.guards.empty()))
        return scalar;
    llvm::SaveAndRestore outer(whyApart);
    for (Operation *op : {reader, static_cast<Operation *>(nullptr)})
      if (auto found = plan.whyApart.find({tensor, op}); found != plan.whyApart.end())
        whyApart = found->second;
    Value scalar = plan.buffersOf(tensor).empty() ? compute(tensor.getDefiningOp(), element)
                                                  : load(tensor, element);
    pulled[tensor].emplace_back(element, scalar);
    return scalar;
  }

  // Memory

  /// Whether an extent is not zero wherever the body runs. Only a reduction runs on empty rows.
  bool isOccupied(const Dim &extent) const {
    bool reduces = isa_and_present<ReduceOp>(kernel.anchor);
    auto isMultiple = [&](const Dim &other) { return other.divideExactly(extent).has_value(); };
    return ranges().provablyLess(0, extent) ||
           (ranges().provablyNonNegative(extent) &&
            llvm::any_of(kernel.domain().drop_back(reduces), isMultiple));
  }

  /// Under a guard the tensor may be empty, and its extents may then be divisors of zero.
  Dim finish(const Dim &dim, const Element &element) const {
    Dim simple = ranges().simplify(dim);
    if (element.guards.empty())
      return simple;
    return simple.substitute([&](const Atom &atom) -> std::optional<Dim> {
      if (atom.kind != Atom::Kind::FloorDiv || isOccupied(atom.rhs))
        return std::nullopt;
      return floorDiv(atom.lhs, max(atom.rhs, 1));
    });
  }

  Dims guardsOf(const Element &element) const {
    return llvm::map_to_vector<4>(element.guards,
                                  [&](const Dim &guard) { return finish(guard, element); });
  }

  Address address(unsigned tensor, const Dim &layout, const Element &element) {
    return builder.address(tensor, finish(layout.substituteCoordinates(element.index), element),
                           guardsOf(element));
  }

  Value load(Value tensor, const Element &element) {
    Type type = typeOf(tensor).getComputeType();
    if (llvm::is_contained(shapeOf(tensor), 0))
      return builder.zero(type);
    if (auto constant = tensor.getDefiningOp<ConstantOp>();
        constant && !constant->hasAttr(scaleAttr))
      if (auto splat = dyn_cast<SplatElementsAttr>(constant.getValue()))
        return arith::ConstantOp::create(
            builder, toAttribute(toScalar(splat.getSplatValue<Attribute>()), type));
    const Buffer &buffer = *plan.buffersOf(tensor).front();
    Location loc = builder.getFusedLoc(builder.getLoc(), builder.getStringAttr(whyApart));
    return LoadOp::create(builder, loc, type,
                          address(draft.addOperand(buffer.value), buffer.layout, element));
  }

  // One element of each primitive

  Value compute(Operation *op, const Element &element) {
    llvm::SaveAndRestore outerReader(reader, op);
    if (isView(op))
      return pull(op->getOperand(0), {sourceIndex(op, element.index, ranges()), element.guards});
    llvm::scope_exit restore([this, outer = builder.getLoc()] { builder.setLoc(outer); });
    builder.setLoc(op->getLoc());
    Value scalar =
        TypeSwitch<Operation *, Value>(op)
            .Case<ConcatOp, DotOp, ExtentOp, GatherOp, IotaOp, MapOp, ReduceOp, ScanOp, UnfoldOp>(
                [&](auto primitive) { return lower(primitive, element); });
    draft.sources.push_back(op->getLoc());
    return scalar;
  }

  Value lower(IotaOp, const Element &element) {
    return builder.valueOf(finish(element.index.front(), element));
  }

  Value lower(ExtentOp op, const Element &) { return builder.valueOf(op.getValue()); }

  Value lower(MapOp op, const Element &element) {
    if (DotOp output = plan.findOutputBeside(op))
      return addLogSumExp(*plan.findAttention(output));
    IRMapping mapping;
    for (auto [argument, input] : llvm::zip(op.getBody()->getArguments(), op.getInputs()))
      mapping.map(argument, pull(input, element));
    for (Operation &inner : op.getBody()->without_terminator()) {
      if (auto check = dyn_cast<CheckOp>(inner))
        builder.cloneCheck(check, mapping, guardsOf(element));
      else
        builder.cloneFolded(inner, mapping);
    }
    return mapping.lookup(op.getYielded());
  }

  Value lower(DotOp op, const Element &element) {
    draft.depth = shapeOf(op.getLhs()).back();
    for (const Factor &factor : kernel.factors)
      draft.factors.push_back({factor.matrix, draft.addOperand(factor.buffer->value)});
    if (const Attention *attention = plan.findAttention(op))
      addAttention(*attention);
    if (auto grouped = plan.grouped.find(op); grouped != plan.grouped.end())
      addGroups(grouped->second);
    Value sum = draft.body->addArgument(op.getType().getComputeType(), op.getLoc());
    auto quantized = plan.quantized.find(op);
    return quantized == plan.quantized.end() ? sum : addScales(quantized->second, sum, element);
  }

  void addGroups(const GroupedProduct &product) {
    auto add = [&](Value list) { return draft.addOperand(plan.getPlainBuffer(list)->value); };
    draft.groups = {add(product.groups), product.count, product.stride,
                    product.runs ? std::optional(add(product.runs)) : std::nullopt,
                    product.longestRun};
  }

  /// Sets the matrices of the blocks apart from the factors, and scales the sum.
  Value addScales(const QuantizedProduct &product, Value sum, const Element &element) {
    Draft::Blocks &blocks = draft.blockScaling;
    blocks.size = product.right.block;
    if (product.right.zeros)
      blocks.zeros.push_back(draft.factors.pop_back_val());
    if (product.right.scales)
      blocks.scales.push_back(draft.factors.pop_back_val());
    if (product.leftScales)
      blocks.leftScales.push_back(draft.factors.pop_back_val());

    Value scale = createF32(builder, product.scale);
    for (Value scales : product.sumScales)
      scale = builder.createOrFold<arith::MulFOp>(pull(scales, element), scale);
    return builder.createOrFold<arith::MulFOp>(sum, scale);
  }

  void addAttention(const Attention &attention) {
    DotOp product = attention.product;
    draft.sources.push_back(product.getLoc());
    draft.depth = shapeOf(product.getLhs()).back();
    draft.attention = {.keys = shapeOf(product).back(),
                       .scale = attention.scale,
                       .zeroesDeadRows = attention.zeroesDeadRows,
                       .zeroesNanRows = attention.zeroesNanRows};
    if (attention.lengths) {
      auto isPlain = [&](Buffer *buffer) {
        return buffer->layout == rowMajor(shapeOf(attention.lengths));
      };
      Buffer *lengths = *llvm::find_if(plan.buffersOf(attention.lengths), isPlain);
      draft.attention->valid = {draft.addOperand(lengths->value), attention.lengthOffset};
    }
    draft.prologue = std::make_unique<Block>();
    Scalarizer(plan, attention.region, draft, *draft.prologue, attention.scores.getLoc())
        .emitScore(attention);
  }

  Value addLogSumExp(const Attention &attention) {
    Value exact = draft.body->addArgument(builder.getF32Type(), builder.getLoc());
    if (!attention.logSumExp.subtractsInfinity)
      return exact;
    Value nanIfInfinite = arith::SubFOp::create(builder, exact, exact);
    return builder.createOrFold<arith::SelectOp>(
        builder.isNonNegative(draft.attention->keys - 1),
        arith::AddFOp::create(builder, exact, nanIfInfinite), exact);
  }

  Value lower(ReduceOp op, Element element) {
    element.index[op.getAxis()] = kernel.lastCoordinate();
    return RowReduceOp::create(builder, op.getKind(), pull(op.getInput(), element));
  }

  Value lower(ScanOp op, const Element &element) {
    return RowScanOp::create(builder, pull(op.getInput(), element));
  }

  Value lower(GatherOp op, const Element &element) {
    Element source{{}, element.guards};
    Dims checked;
    for (auto [subscript, extent] : llvm::zip(op.getSubscripts(), shapeOf(op.getSource()))) {
      if (!subscript.index) {
        source.index.push_back(element.index[subscript.axis]);
        continue;
      }
      Value integer = pull(subscript.index, element);
      source.index.push_back(builder.subscript(integer, extent));
      if (integer.getDefiningOp<CheckOp>())
        checked.push_back(source.index.back());
      if (!isOccupied(extent))
        source.guards.push_back(extent - 1);
    }
    Value scalar = pull(op.getSource(), source);
    for (const Dim &subscript : checked)
      scalar = builder.keepAlive(scalar, subscript);
    return scalar;
  }

  /// Selects among the parts that the index can fall in.
  Value lower(ConcatOp op, const Element &element) {
    Value result;
    Dim start;
    for (auto [number, part] : llvm::enumerate(op.getInputs())) {
      const Dim &extent = shapeOf(part)[op.getAxis()];
      Element inPart = element;
      Dim inside = inPart.index[op.getAxis()] -= start;
      start += extent;
      if (extent == 0 || ranges().provablyLess(inside, 0) ||
          ranges().provablyLessOrEqual(extent, inside))
        continue;
      if (number > 0 && !ranges().provablyNonNegative(inside))
        inPart.guards.push_back(inside);
      if (number + 1 < op.getInputs().size() && !ranges().provablyLess(inside, extent))
        inPart.guards.push_back(extent - 1 - inside);
      Value scalar = pull(part, inPart);
      result = result ? arith::SelectOp::create(
                            builder, builder.isNonNegative(finish(inside, element)), scalar, result)
                      : scalar;
    }
    return result ? result : builder.zero(op.getType().getComputeType());
  }

  Value lower(UnfoldOp op, const Element &element) {
    Element source{op.getSourceIndex(element.index), element.guards};
    Dims bounds;
    for (size_t axis = op.getLeadRank(); axis < source.index.size(); ++axis) {
      const Dim &at = source.index[axis], &extent = shapeOf(op.getInput())[axis];
      bool isChannel = axis + 1 == source.index.size();
      if (!isChannel && !ranges().provablyNonNegative(at))
        bounds.push_back(at);
      if ((!isChannel || extent != shapeOf(op).back()) && !ranges().provablyLess(at, extent))
        bounds.push_back(extent - 1 - at);
    }
    llvm::append_range(source.guards, bounds);
    Value scalar = pull(op.getInput(), source);
    // A load gives 0 where its guards fail, but what is computed from one need not.
    auto loaded = scalar.getDefiningOp<LoadOp>();
    for (const Dim &bound : bounds)
      if (!loaded || !llvm::is_contained(loaded.getGuards(), finish(bound, source)))
        scalar = arith::SelectOp::create(builder, builder.isNonNegative(finish(bound, source)),
                                         scalar, builder.zero(scalar.getType()));
    return scalar;
  }

  FusionPlan &plan;
  const Kernel &kernel;
  Draft &draft;
  ScalarBuilder builder;
  Operation *reader = nullptr;
  /// The planner's reason for not computing here what is loaded next. It goes into the location.
  StringRef whyApart;
  DenseMap<Value, Value> residents;
  DenseMap<Value, SmallVector<std::pair<Element, Value>, 1>> pulled;
};

} // namespace

Draft scalarize(FusionPlan &plan, const Kernel &kernel, ArrayRef<Value> residents) {
  Location loc = kernel.anchor ? kernel.anchor->getLoc() : residents.back().getLoc();
  Draft draft(loc, kernel.domain().empty() ? Dims{1} : Dims(kernel.domain()));
  Scalarizer(plan, kernel, draft, *draft.body, loc).emitBody(residents);
  return draft;
}

} // namespace warpsmith::graph
