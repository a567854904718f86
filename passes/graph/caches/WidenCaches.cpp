// `--graph-widen-caches`. dialects/graph/Caches.h shows the types that fusion ends with.

#include "dialects/graph/Caches.h"
#include "dialects/graph/Control.h"
#include "dialects/graph/Model.h"
#include "passes/graph/Passes.h"
#include "passes/graph/rewrite/TensorBuilder.h"

using namespace mlir;

namespace warpsmith::graph {

#define GEN_PASS_DEF_WIDENCACHES
#include "passes/graph/Passes.h.inc"

namespace {

struct FoundCaches {
  /// All have the same length, which lets layers share their kernels.
  SmallVector<Cache> caches;
  /// These gain as many positions, but their length is another symbol, so they stay plain inputs.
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

/// Gives an input a larger shape. Its users get a slice of it that has the old one.
void widen(BlockArgument input, ArrayRef<Dim> shape) {
  TensorBuilder builder(input.getLoc(), &input.getOwner()->front());
  Value window = builder.slice(input, shapeOf(input));
  input.replaceAllUsesExcept(window, window.getDefiningOp());
  input.setType(typeOf(input).withShape(shape));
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
      widen(input, shape);
  }
  return success();
}

LogicalResult checkHostNeedsNoLength(func::FuncOp model, const Dim &past) {
  for (auto [number, type] : llvm::enumerate(model.getResultTypes()))
    for (const Dim &extent : cast<TensorType>(type).getShape())
      if (mentions(extent, past) && !getContinuedInput(model, number))
        return refuseDeviceLength(model) << "output '" << getOutputName(model, number)
                                         << "' is no cache, and has the extent " << extent.str();
  for (RequireAttr required : getRequirements(model))
    if (required.getRelation() == Relation::Equal &&
        mentions(required.getLhs() - required.getRhs(), past))
      return refuseDeviceLength(model) << "it could not be checked that " << required.getMessage();
  return success();
}

LogicalResult widenCaches(func::FuncOp model, bool deviceLength) {
  // The loader does not know the strides of outputs that it allocates as it runs.
  if (model.isPrivate() || hasControl(model))
    return deviceLength && !model.isPrivate()
               ? refuseDeviceLength(model) << "the model has loops, or shapes that depend on data"
               : success();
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

  for (const auto &[input, output, axis, _] : caches) {
    model.setResultAttr(output, growsAttr, builder.getI32IntegerAttr(input.getArgNumber()));
    Dims shape(shapeOf(input));
    shape[axis] = Dim::symbol(cache::pastRoom);
    if (!deviceLength)
      widen(input, shape);
  }
  if (deviceLength && (failed(widenToCapacity(model, extents)) ||
                       failed(checkHostNeedsNoLength(model, extents.before))))
    return failure();
  model.setType(builder.getFunctionType(model.front().getArgumentTypes(), model.getResultTypes()));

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

struct WidenCaches : impl::WidenCachesBase<WidenCaches> {
  using Base::Base;

  void rewrite(Block &, const Ranges &) override {
    if (failed(widenCaches(getOperation(), deviceLength)))
      signalPassFailure();
  }
};

} // namespace
} // namespace warpsmith::graph
