#include "passes/graph/fusion/GrowCaches.h"

#include "dialects/graph/Model.h"
#include "dialects/graph/Storage.h"
#include "passes/graph/fusion/ScalarBuilder.h"
#include "passes/graph/fusion/Steps.h"

using namespace mlir;

namespace warpsmith::graph {
namespace {

struct FoundCaches {
  /// All have the same length, which lets layers share their kernels.
  SmallVector<Cache> caches;
  /// These grow by as much, but from a length of another name.
  SmallVector<Cache> strays;
};

FoundCaches findCaches(func::FuncOp model) {
  FoundCaches found;
  DenseSet<Value> taken;
  for (OpOperand &output : model.front().getTerminator()->getOpOperands()) {
    std::optional<Cache> cache = matchCache(output);
    if (!cache)
      continue;
    auto [before, after] = (found.caches.empty() ? *cache : found.caches.front()).extents;
    if (cache->extents.after - cache->extents.before == after - before &&
        taken.insert(cache->input).second)
      (cache->extents.before == before ? found.caches : found.strays).push_back(*cache);
  }
  return found;
}

TensorType withExtent(Type type, unsigned axis, const Dim &extent) {
  Dims shape(cast<TensorType>(type).getShape());
  shape[axis] = extent;
  return cast<TensorType>(type).withShape(shape);
}

/// The model sees the same tensor as before, at the start of a larger one.
void widen(BlockArgument input, TensorType wider) {
  auto builder = OpBuilder::atBlockBegin(input.getOwner());
  auto window = SliceOp::create(builder, input.getLoc(), input.getType(), input,
                                Dims(wider.getRank(), 0), SmallVector<int64_t>(wider.getRank(), 1));
  input.replaceAllUsesExcept(window, window);
  input.setType(wider);
}

InFlightDiagnostic refuseDeviceLength(func::FuncOp model) {
  return emitError(model.getLoc(), "the cache's length cannot be in device memory: ");
}

/// Warns, or refuses if the model ties a stray's length to one that the host will not know.
LogicalResult reportStrays(func::FuncOp model, ArrayRef<Cache> strays, const Dim &length,
                           bool deviceLength) {
  auto explain = [&](const Cache &stray) {
    return fmt::format("input '{}' cannot grow in place, as its length is {} and the first cache's "
                       "is {}; if they are equal, give all such axes one name",
                       getInputName(model, stray.input.getArgNumber()), stray.extents.before,
                       length);
  };
  if (deviceLength)
    for (RequireAttr required : getRequirements(model))
      for (Dim gap = required.getLhs() - required.getRhs(); const Cache &stray : strays)
        if (mentions(gap, length) && mentions(gap, stray.extents.before))
          return refuseDeviceLength(model) << explain(stray);
  if (!strays.empty())
    emitWarning(model.getLoc(), explain(strays.front()));
  return success();
}

/// Gives the capacity to every input that grows with the caches, as an attention mask does.
LogicalResult widenToCapacity(func::FuncOp model, const CacheExtents &extents) {
  for (BlockArgument input : model.getArguments()) {
    std::string name = getInputName(model, input.getArgNumber());
    if (name == cache::lengthInput)
      return refuseDeviceLength(model) << "an input is already called '" << name << "'";
    Dims shape(shapeOf(input));
    for (Dim &extent : shape) {
      if (extent == extents.before || extent == extents.after)
        extent = Dim::symbol(cache::capacity);
      else if (mentions(extent, extents.before) || extent.getSymbol() == cache::capacity)
        return refuseDeviceLength(model)
               << "input '" << name << "' has the extent " << extent.str();
    }
    if (shapeOf(input) != ArrayRef(shape))
      widen(input, typeOf(input).withShape(shape));
  }
  return success();
}

LogicalResult checkHostNeedsNoLength(func::FuncOp model, ArrayRef<Type> results, const Dim &past) {
  for (auto [number, type] : llvm::enumerate(results))
    for (const Dim &extent : cast<TensorType>(type).getShape())
      if (mentions(extent, past))
        return refuseDeviceLength(model) << "output '" << getOutputName(model, number)
                                         << "' is no cache, and has the extent " << extent.str();
  for (RequireAttr required : getRequirements(model))
    if (required.getRelation() == Relation::Equal &&
        mentions(required.getLhs() - required.getRhs(), past))
      return refuseDeviceLength(model) << "it could not be checked that " << required.getMessage();
  return success();
}

/// The axis along which `op` fills caches, if that is all it does, each point with its own element.
std::optional<unsigned> findGrowingAxis(RowsOp op, func::FuncOp model, const Dim &after) {
  ArrayRef<Dim> domain = op.getDomain();
  for (StoreOp store : op.getOps<StoreOp>()) {
    Value result = op.getResult(store.getTensor());
    std::optional<unsigned> output = getOutputNumber(result);
    if (!output || !getContinuedInput(model, *output) || rankOf(result) != int64_t(domain.size()) ||
        store.getOffset() != rowMajor(shapeOf(result)))
      return std::nullopt;
  }
  const Dim *axis = llvm::find(domain.drop_back(), after);
  return axis + 1 < domain.end() ? std::optional(axis - domain.begin()) : std::nullopt;
}

struct Append {
  Value past;
  OpResult present;
};

/// One kernel for caches of one type.
void copyPast(OpBuilder &builder, func::FuncOp model, ArrayRef<Append> appends) {
  TensorType past = typeOf(appends.front().past), present = typeOf(appends.front().present);
  Draft draft;
  draft.sources.push_back(NameLoc::get(builder.getStringAttr("past")));
  for (const Dim &extent : present.getShape()) {
    bool grows = extent == Dim::symbol(cache::room) || extent == Dim::symbol(cache::capacity);
    draft.domain.push_back(grows ? getCacheExtents(model)->before * Dim::symbol(cache::apart)
                                 : extent);
  }
  ScalarBuilder scalars(draft.sources.front(), *draft.body, {});
  for (const Append &append : appends) {
    unsigned number = draft.addOperand(append.past);
    Value element =
        LoadOp::create(scalars, past.getComputeType(), Address{number, rowMajor(past.getShape())});
    StoreOp::create(scalars, element, Address{number, rowMajor(present.getShape())});
    draft.resultTypes.push_back(present);
  }
  OpKind copy = std::move(draft).create(builder);
  for (auto [append, copied] : llvm::zip_equal(appends, copy->getResults()))
    setAppendedTo(append.present, copied);
}

} // namespace

LogicalResult widenCaches(func::FuncOp model, bool deviceLength) {
  auto [caches, strays] = findCaches(model);
  if (caches.empty() && deviceLength)
    return refuseDeviceLength(model) << "no output appends rows to an input of dynamic length";
  if (caches.empty())
    return success();
  const CacheExtents &extents = caches.front().extents;
  if (failed(reportStrays(model, strays, extents.before, deviceLength)))
    return failure();
  Builder builder(model.getContext());
  model->setAttr(cacheAttr, builder.getAttr<sym::DimsAttr>(Dims{extents.before, extents.after}));

  SmallVector<Type> results(model.getResultTypes());
  Dim room = Dim::symbol(deviceLength ? cache::capacity : cache::room);
  for (const auto &[input, output, axis, _] : caches) {
    results[output] = withExtent(results[output], axis, room);
    model.setResultAttr(output, growsAttr, builder.getI32IntegerAttr(input.getArgNumber()));
    if (!deviceLength)
      widen(input, withExtent(input.getType(), axis, Dim::symbol(cache::pastRoom)));
  }
  if (deviceLength && (failed(widenToCapacity(model, extents)) ||
                       failed(checkHostNeedsNoLength(model, results, extents.before))))
    return failure();
  model.setType(builder.getFunctionType(model.front().getArgumentTypes(), results));

  Ranges ranges = getRanges(model);
  ranges.setSymbol(cache::apart, {0, 1});
  if (deviceLength) {
    ranges.setSymbol(cache::capacity, ranges.bounds(extents.after));
  } else {
    ranges.setSymbol(cache::pastRoom, {0, INT32_MAX});
    ranges.setSymbol(cache::room, {0, INT32_MAX});
  }
  setRanges(model, ranges);
  return success();
}

std::pair<Dims, Dims> findNewPositions(RowsOp op) {
  auto model = op->getParentOfType<func::FuncOp>();
  Dims origin(op.getDomain().size(), 0), domain(op.getDomain());
  if (std::optional<CacheExtents> extents = getCacheExtents(model)) {
    if (std::optional<unsigned> axis = findGrowingAxis(op, model, extents->after)) {
      origin[*axis] = extents->before;
      domain[*axis] -= extents->before;
    }
  }
  return {origin, domain};
}

void skipCachedPositions(func::FuncOp model) {
  std::optional<CacheExtents> extents = getCacheExtents(model);
  if (!extents)
    return;
  Dim skipped = extents->before * (1 - Dim::symbol(cache::apart));
  for (RowsOp op : model.getOps<RowsOp>()) {
    std::optional<unsigned> axis = findGrowingAxis(op, model, extents->after);
    if (!axis)
      continue;
    Dims domain(op.getDomain());
    domain[*axis] -= skipped;
    op.setDomain(domain);
    rewriteExpressions(*op.getBody(), [&](const Dim &expression) {
      return expression.substituteCoordinate(*axis, Dim::coordinate(*axis) + skipped);
    });
  }
}

void copyPasts(func::FuncOp model) {
  // More would not fit a thread's registers.
  constexpr size_t cachesPerKernel = 16;
  llvm::MapVector<Type, SmallVector<Append>> byType;
  for (OpOperand &output : model.front().getTerminator()->getOpOperands()) {
    std::optional<unsigned> input = getContinuedInput(model, output.getOperandNumber());
    if (input && output.get().getDefiningOp<Product>())
      byType[output.get().getType()].push_back(
          {model.getArgument(*input), cast<OpResult>(output.get())});
  }
  auto builder = OpBuilder::atBlockBegin(&model.front());
  for (ArrayRef<Append> rest : llvm::make_second_range(byType))
    for (; !rest.empty(); rest = rest.drop_front(std::min(rest.size(), cachesPerKernel)))
      copyPast(builder, model, rest.take_front(cachesPerKernel));
}

} // namespace warpsmith::graph
