// `--graph-pack-tokens`. It goes back from the outputs to the ops that ignore the padding: those
// that take the first position, and those that multiply by the mask or select by it. Their operands
// are computed packed, and unpacked for them. The host reads the number of tokens.

#include "dialects/graph/Checks.h"
#include "dialects/graph/Control.h"
#include "dialects/graph/Model.h"
#include "passes/graph/Passes.h"
#include "passes/graph/serving/Packer.h"
#include "passes/graph/serving/Padding.h"

using namespace mlir;

namespace warpsmith::graph {

#define GEN_PASS_DEF_PACKTOKENS
#include "passes/graph/Passes.h.inc"

namespace {

using enum arith::CmpIPredicate;

constexpr int64_t mostTokens = 1 << 24;

InFlightDiagnostic refusePacking(func::FuncOp model) {
  return emitError(model.getLoc(), "the tokens cannot be packed: ");
}

class Unpadder {
public:
  Unpadder(func::FuncOp model, Value mask, const Ranges &ranges)
      : model(model), mask(mask), ranges(ranges), packer(mask, ranges),
        builder(NameLoc::get(StringAttr::get(model.getContext(), "pack")), &model.front().front()) {
  }

  LogicalResult run() {
    for (OpOperand &output : model.front().getTerminator()->getOpOperands())
      if (Operation *product = findExits(output.get()))
        return refusePacking(model) << "output '" << getOutputName(model, output.getOperandNumber())
                                    << "' can show what " << describeNodes(product->getLoc())
                                    << " computes at the padding; export the model "
                                    << "with only pooled or masked outputs";
    if (exits.empty())
      return refusePacking(model) << "the model has no product over its tokens";
    for (const auto &[use, axes] : exits)
      packer.request(use->get(), axes);
    if (Operation *mixing = packer.plan())
      return refusePacking(model) << describeNodes(mixing->getLoc())
                                  << " mixes tokens, and is no attention whose mask "
                                  << "leaves out the padding";

    packer.request(mask, *packer.findPlainAxes(mask));
    auto tables = countTokens();
    for (const auto &[use, axes] : exits)
      unpack(*use, axes);
    for (auto [name, tensor] : tables)
      keepTable(model, name, tensor);
    eraseDeadOps(model.front());
    return success();
  }

private:
  Padding paddingOf(Value tensor, const TokenAxes &axes) const {
    Dims at = coordinatesOf(shapeOf(tensor));
    return {mask,
            {at[axes.batch->axis], at[axes.positions[0].axis]},
            ranges.withDomain(shapeOf(tensor))};
  }

  std::optional<Scalar> valueAtPadding(Value tensor) const {
    std::optional<TokenAxes> axes = packer.findPlainAxes(tensor);
    return axes ? paddingOf(tensor, *axes).valueOf({tensor, coordinatesOf(shapeOf(tensor))})
                : std::nullopt;
  }

  /// Whether the op's result is the same whatever `use` holds at the padding.
  bool ignoresPadding(OpOperand &use, const TokenAxes &axes) {
    Operation *op = use.getOwner();
    int64_t axis = axes.positions[0].axis;
    if (auto slice = dyn_cast<SliceOp>(op)) {
      bool takesFirst = slice.getStarts()[axis] == 0 && shapeOf(slice)[axis] == 1;
      needsFirst |= takesFirst;
      return takesFirst;
    }
    if (auto dot = dyn_cast<DotOp>(op)) {
      Value other = op->getOperand(1 - use.getOperandNumber());
      std::optional<TokenAxes> theirs = packer.findPlainAxes(other);
      std::optional<Scalar> weight = packer.isCostly(other) ? std::nullopt : valueAtPadding(other);
      return weight && weight->integer == 0 && theirs->batch == axes.batch &&
             shapeOf(dot.getLhs()).back() == shapeOf(mask)[1];
    }
    // The result may follow from what this operand is known to hold there, which need not be 0.
    return isa<MapOp>(op) && valueAtPadding(op->getResult(0)) && !valueAtPadding(use.get());
  }

  /// Gives a product that `output` needs at the padding, or null.
  Operation *findExits(Value output) {
    for (SmallVector<Value> open{output}; !open.empty();) {
      Value tensor = open.pop_back_val();
      if (!packer.isCostly(tensor) || !visited.insert(tensor).second)
        continue;
      Operation *op = tensor.getDefiningOp();
      if (packer.multipliesTokens(op))
        return op;
      for (OpOperand &use : op->getOpOperands()) {
        std::optional<TokenAxes> axes = packer.findPlainAxes(use.get());
        if (packer.isCostly(use.get()) && axes && ignoresPadding(use, *axes))
          exits.emplace_back(&use, *axes);
        else
          open.push_back(use.get());
      }
    }
    return nullptr;
  }

  /// A sequence whose first position is both padding and needed is kept whole, since a query that
  /// has only masked keys attends to all of them. So that there is a token, the very first is kept.
  Value findKept() {
    ArrayRef<Dim> shape = shapeOf(mask);
    Type boolean = builder.getI1Type();
    Value isReal =
        !isa<FloatType>(elementTypeOf(mask))
            ? builder.convert(mask, boolean)
            : builder.map(boolean, mask, [&](ValueRange x) {
                Value zero =
                    arith::ConstantOp::create(builder, builder.getZeroAttr(x[0].getType()));
                return arith::CmpFOp::create(builder, arith::CmpFPredicate::UNE, x[0], zero);
              });
    if (!needsFirst)
      return builder.either(
          isReal, builder.compare(builder.reshape(builder.iota(product(shape)), shape), eq, 0));
    Value first = builder.convert(builder.sliceAxis(isReal, 1, 0, 1), builder.getI64Type());
    return builder.either(isReal, builder.broadcast(builder.compare(first, eq, 0), shape));
  }

  /// Builds the packed tensors, and gives the tables.
  SmallVector<std::pair<StringRef, Value>> countTokens() {
    ArrayRef<Dim> shape = shapeOf(mask);
    isKept = findKept();
    Value kept = builder.convert(isKept, builder.getI64Type());
    Value counts = builder.reshape(builder.reduce(ReduceKind::Sum, kept, 1), shape[0]);
    Value starts = builder.concat({builder.fill({1}, 0), builder.scan(counts)}, 0);

    std::string name = "tokens";
    while (ranges.symbols().contains(name))
      name += "_";
    Dim tokens = Dim::symbol(name), all = product(shape);
    ranges.setSymbol(name, {0, std::min(ranges.bounds(all).hi, mostTokens)});
    setRanges(model, ranges);
    ReadOp::create(builder, builder.reshape(builder.sliceAxis(starts, 0, shape[0], 1), {}), name,
                   builder.getAttr<sym::DimAttr>(all));

    Value before = builder.subtract(builder.scan(kept), kept);
    places =
        builder.add(builder.spread(builder.sliceAxis(starts, 0, 0, shape[0]), shape, 0), before);
    Subscript target{builder.select(isKept, places, builder.fill(shape, tokens))};
    Value sources = ScatterOp::create(builder, builder.reshape(builder.iota(all), shape),
                                      builder.fill(tokens, 0), target);
    Value length = builder.fill(tokens, max(shape[1], 1));
    Value positions =
        builder.convert(builder.integers<arith::RemSIOp>(sources, length), builder.getI32Type());
    Value owners =
        builder.convert(builder.integers<arith::DivSIOp>(sources, length), builder.getI32Type());
    packer.build(owners, positions);
    return {{table::starts, builder.convert(starts, builder.getI32Type())},
            {table::owners, owners},
            {table::positions, positions},
            {table::mask, skipReshapes(packer.getPacked(mask, *packer.findPlainAxes(mask)))}};
  }

  /// The padding gets zeros.
  void unpack(OpOperand &use, const TokenAxes &axes) {
    builder.setInsertionPoint(use.getOwner());
    builder.setLoc(use.getOwner()->getLoc());
    TensorType type = typeOf(use.get());
    int64_t batchAxis = axes.batch->axis, tokenAxis = axes.positions[0].axis;
    auto spread = [&](Value matrix) {
      Dims own(type.getRank(), 1);
      own[batchAxis] = type.getDim(batchAxis);
      own[tokenAxis] = type.getDim(tokenAxis);
      matrix = batchAxis < tokenAxis ? matrix : builder.transpose(matrix);
      return builder.broadcast(builder.reshape(matrix, own), type.getShape());
    };
    auto subscripts = llvm::map_to_vector(llvm::seq(type.getRank()),
                                          [](int64_t axis) { return Subscript{.axis = axis}; });
    subscripts[batchAxis] = {builder.fill(type.getShape(), 0)};
    subscripts[tokenAxis] = {spread(places)};
    Value rows =
        GatherOp::create(builder, type.getShape(), packer.getPacked(use.get(), axes), subscripts);
    use.set(builder.select(spread(isKept), rows, builder.identity(type)));
  }

  func::FuncOp model;
  Value mask;
  Ranges ranges;
  Packer packer;
  TableBuilder builder;
  SmallVector<std::pair<OpOperand *, TokenAxes>> exits;
  DenseSet<Value> visited;
  bool needsFirst = false;
  /// For each position of the batch: whether it is computed, and as which token.
  Value isKept, places;
};

LogicalResult packTokens(func::FuncOp model, StringRef name, const Ranges &ranges) {
  Value mask = findInput(model, name);
  if (!mask)
    return refusePacking(model) << "the model has no input '" << name << "'";
  ArrayRef<Dim> shape = shapeOf(mask);
  if (shape.size() != 2 || !shape[0].getSymbol() || !shape[1].getSymbol() || shape[0] == shape[1])
    return refusePacking(model) << "input '" << name << "' must have a dynamic batch and a dynamic "
                                << "length as its two axes, but has " << toString(shape);
  if (!llvm::all_of(llvm::make_pointer_range(model.front().without_terminator()), isPrimitive))
    return refusePacking(model) << "the model has loops, or shapes that depend on data";
  return Unpadder(model, mask, ranges).run();
}

struct PackTokens : impl::PackTokensBase<PackTokens> {
  using Base::Base;

  void rewrite(Block &, const Ranges &ranges) override {
    if (!getOperation().isPrivate() && failed(packTokens(getOperation(), mask, ranges)))
      signalPassFailure();
  }
};

} // namespace
} // namespace warpsmith::graph
