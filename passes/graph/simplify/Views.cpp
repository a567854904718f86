// Rewrites of views, and of the gathers and scatters that are views in disguise.

#include "dialects/graph/evaluate/Symbolic.h"
#include "passes/graph/simplify/Rewrites.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

using namespace mlir;

namespace warpsmith::graph {
namespace {

/// A slice that is built up an axis at a time.
struct Window {
  explicit Window(Value source)
      : source(source), shape(shapeOf(source)), starts(shape.size()), steps(shape.size(), 1) {}
  explicit Window(SliceOp op)
      : source(op.getInput()), shape(shapeOf(op)), starts(op.getStarts()), steps(op.getSteps()) {}

  bool isWhole() const {
    return ArrayRef(shape) == shapeOf(source) &&
           llvm::all_of(starts, [](const Dim &start) { return start == 0; }) &&
           llvm::all_of(steps, [](int64_t step) { return step == 1; });
  }

  /// Whether what is read along `axis` lies from `begin` up to `end`.
  bool isInside(size_t axis, const Dim &begin, const Dim &end, const Facts &facts) const {
    Dim first = starts[axis], last = first + (shape[axis] - 1) * steps[axis];
    if (steps[axis] < 0)
      std::swap(first, last);
    return facts.provablyAtMost(begin, first) && facts.provablyAtMost(last + 1, end);
  }

  Value create(TensorBuilder &builder) const {
    if (isWhole())
      return source;
    return SliceOp::create(builder, typeOf(source).withShape(shape), source, ArrayRef(starts),
                           steps);
  }

  Value source;
  Dims shape, starts;
  Extents steps;
};

Value simplifySlice(TensorBuilder &builder, SliceOp op, const Facts &facts) {
  Window window(op);
  if (window.isWhole())
    return window.source;
  if (auto inner = window.source.getDefiningOp<SliceOp>()) {
    window.source = inner.getInput();
    for (auto [axis, step] : llvm::enumerate(inner.getSteps())) {
      window.starts[axis] = inner.getStarts()[axis] + window.starts[axis] * step;
      if (llvm::MulOverflow(window.steps[axis], step, window.steps[axis]) ||
          window.starts[axis].hasOverflowed())
        return nullptr;
    }
    return window.create(builder);
  }
  if (auto concat = window.source.getDefiningOp<ConcatOp>())
    for (Value part : concat.getInputs()) {
      const Dim &extent = shapeOf(part)[concat.getAxis()];
      if (window.isInside(concat.getAxis(), 0, extent, facts)) {
        window.source = part;
        return window.create(builder);
      }
      window.starts[concat.getAxis()] -= extent;
    }
  return nullptr;
}

/// `tensor` transposed, if it is scatters into an input that was transposed the other way.
/// Exporters move the indexed axis of a cache to the front like that, which would copy it twice.
Value scatterInOwnOrder(TensorBuilder &builder, Value tensor, ArrayRef<int64_t> permutation) {
  if (auto moved = tensor.getDefiningOp<TransposeOp>())
    return isa<BlockArgument>(moved.getInput()) &&
                   isIdentityPermutation(applyPermutation(moved.getPermutation(), permutation))
               ? moved.getInput()
               : Value();
  auto scatter = tensor.getDefiningOp<ScatterOp>();
  Value dest = scatter && scatter->hasOneUse()
                   ? scatterInOwnOrder(builder, scatter.getDest(), permutation)
                   : nullptr;
  if (!dest)
    return nullptr;
  return ScatterOp::create(builder, scatter.getLoc(), scatter.getUpdates(), dest,
                           applyPermutation(scatter.getSubscripts(), permutation),
                           scatter.getCombine());
}

Value simplifyTranspose(TensorBuilder &builder, TransposeOp op) {
  if (isIdentityPermutation(op.getPermutation()))
    return op.getInput();
  if (auto inner = op.getInput().getDefiningOp<TransposeOp>())
    return TransposeOp::create(builder, op.getType(), inner.getInput(),
                               applyPermutation(inner.getPermutation(), op.getPermutation()));
  return scatterInOwnOrder(builder, op.getInput(), op.getPermutation());
}

/// For the views that are given by their result's shape alone.
template <typename Op>
Value simplifyShapeChange(TensorBuilder &builder, Op op) {
  if (op.getInput().getType() == op.getType())
    return op.getInput();
  auto inner = op.getInput().template getDefiningOp<Op>();
  // Two reshapes may each hide behind a quotient a gap that one would show.
  if (!inner || (isa<ReshapeOp>(*op) &&
                 typeOf(inner.getInput()).getNumElements() != op.getType().getNumElements()))
    return nullptr;
  return Op::create(builder, op.getType(), inner.getInput());
}

/// A subscript that is `start + step * coordinate`; `axis` is -1 if it is just `start`.
struct Stride {
  Dim start;
  int64_t step = 1, axis = -1;
};

std::optional<Stride> getStride(const Subscript &subscript, const Dim &extent, const Facts &facts) {
  if (!subscript.index)
    return Stride{.axis = subscript.axis};
  std::optional<AffineFormula> formula = getAffineFormula(subscript.index, facts.ranges);
  if (!formula)
    return std::nullopt;
  Stride stride{formula->offset};
  for (auto [axis, step] : llvm::enumerate(formula->steps)) {
    if (step != 0 && stride.axis >= 0)
      return std::nullopt;
    if (step != 0)
      stride = {formula->offset, step, static_cast<int64_t>(axis)};
  }
  if (stride.axis < 0 && facts.provablyAtMost(stride.start, -1))
    stride.start += extent;
  return stride;
}

/// `source` with its axes at `places` in a tensor of type `result`, repeated along the others.
Value createPlaced(TensorBuilder &builder, Value source, ArrayRef<int64_t> places,
                   TensorType result) {
  Extents order = llvm::to_vector<4>(llvm::seq(rankOf(source)));
  llvm::sort(order, [&](int64_t a, int64_t b) { return places[a] < places[b]; });
  source = TransposeOp::create(builder, result.withShape(applyPermutation(shapeOf(source), order)),
                               source, order);
  Dims shape(result.getRank(), 1);
  for (int64_t place : places)
    shape[place] = result.getDim(place);
  source = builder.reshape(source, shape);
  return builder.broadcast(source, result.getShape());
}

/// The axes whose subscripts only count are sliced beforehand.
Value simplifyGather(TensorBuilder &builder, GatherOp op, const Facts &facts) {
  Window window(op.getSource());
  SmallVector<Subscript> kept;
  Dims keptShape;
  Extents places;
  for (auto [axis, subscript] : llvm::enumerate(op.getSubscripts())) {
    Dim extent = window.shape[axis];
    Window cut = window;
    std::optional<Stride> stride = getStride(subscript, extent, facts);
    if (stride) {
      cut.starts[axis] = stride->start;
      cut.steps[axis] = stride->step;
      cut.shape[axis] = stride->axis < 0 ? 1 : op.getType().getDim(stride->axis);
    }
    bool counts = stride && cut.isInside(axis, 0, extent, facts);
    window = counts ? cut : window;
    if (counts && stride->axis < 0)
      continue;
    kept.push_back(counts ? Subscript{.axis = stride->axis} : subscript);
    keptShape.push_back(window.shape[axis]);
    if (counts && !llvm::is_contained(places, stride->axis))
      places.push_back(stride->axis);
  }
  auto isIndexed = [](const Subscript &subscript) { return subscript.index != nullptr; };
  bool isPlainView = places.size() == kept.size();
  if (!isPlainView && llvm::count_if(kept, isIndexed) == std::ssize(op.getIndices()))
    return nullptr;
  Value source = builder.reshape(window.create(builder), keptShape);
  return isPlainView ? createPlaced(builder, source, places, op.getType())
                     : GatherOp::create(builder, shapeOf(op), source, kept);
}

/// The updates of a chain of scatters that overwrite all of a tensor along `axis`, one stretch
/// after the other, up to `end`. Empty if they do anything else.
SmallVector<Value> findStretches(ScatterOp op, size_t axis, const Dim &end, const Facts &facts) {
  if (!op || op.getCombine() || rankOf(op.getUpdates()) != rankOf(op))
    return {};
  ArrayRef<Dim> shape = shapeOf(op.getUpdates());
  Dim start = end - shape[axis];
  for (auto [along, subscript] : llvm::enumerate(op.getSubscripts())) {
    std::optional<Stride> stride = getStride(subscript, shapeOf(op)[along], facts);
    if (!stride || stride->step != 1 || stride->axis != int64_t(along) ||
        stride->start != (along == axis ? start : 0) ||
        (along != axis && shape[along] != shapeOf(op)[along]))
      return {};
  }
  if (start == 0)
    return {op.getUpdates()};
  SmallVector<Value> stretches =
      findStretches(op.getDest().getDefiningOp<ScatterOp>(), axis, start, facts);
  if (!stretches.empty())
    stretches.push_back(op.getUpdates());
  return stretches;
}

Value simplifyScatter(TensorBuilder &builder, ScatterOp op, const Facts &facts) {
  for (auto [axis, extent] : llvm::enumerate(shapeOf(op)))
    if (SmallVector<Value> parts = findStretches(op, axis, extent, facts); parts.size() > 1)
      return builder.concat(parts, axis);
  SmallVector<Subscript> subscripts = op.getSubscripts();
  bool changed = false, coversAll = !op.getCombine() && op.getUpdates().getType() == op.getType();
  for (auto [axis, subscript] : llvm::enumerate(subscripts)) {
    const Dim &extent = shapeOf(op)[axis];
    std::optional<Stride> stride = getStride(subscript, extent, facts);
    bool counts = stride && stride->start == 0 && stride->step == 1;
    coversAll &=
        counts && (stride->axis == static_cast<int64_t>(axis) || (stride->axis < 0 && extent == 1));
    if (counts && subscript.index && stride->axis >= 0) {
      subscript = {.axis = stride->axis};
      changed = true;
    }
  }
  if (coversAll)
    return op.getUpdates();
  return changed ? ScatterOp::create(builder, op.getUpdates(), op.getDest(), subscripts,
                                     op.getCombine())
                 : Value();
}

} // namespace

Value simplifyView(TensorBuilder &builder, Operation *op, const Facts &facts) {
  return TypeSwitch<Operation *, Value>(op)
      .Case([&](SliceOp slice) { return simplifySlice(builder, slice, facts); })
      .Case([&](TransposeOp transpose) { return simplifyTranspose(builder, transpose); })
      .Case<ReshapeOp, BroadcastOp>([&](auto view) { return simplifyShapeChange(builder, view); })
      .Case([&](GatherOp gather) { return simplifyGather(builder, gather, facts); })
      .Case([&](ScatterOp scatter) { return simplifyScatter(builder, scatter, facts); })
      .Default(nullptr);
}

} // namespace warpsmith::graph
