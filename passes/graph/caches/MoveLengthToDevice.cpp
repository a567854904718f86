// `--graph-move-length-to-device`: the caches' length becomes a symbol that only kernels know.

#include "dialects/graph/Caches.h"
#include "dialects/graph/Model.h"
#include "dialects/graph/OpKinds.h"
#include "passes/graph/Passes.h"

using namespace mlir;

namespace warpsmith::graph {

#define GEN_PASS_DEF_MOVELENGTHTODEVICE
#include "passes/graph/Passes.h.inc"

namespace {

/// Rewrites every Dim in the attributes of the model and of its ops.
void rewriteAttributes(func::FuncOp model, function_ref<Dim(const Dim &)> rewrite) {
  Builder builder(model.getContext());
  AttrTypeReplacer replacer;
  replacer.addReplacement(
      [&](sym::DimAttr dim) { return builder.getAttr<sym::DimAttr>(rewrite(dim.getValue())); });
  replacer.addReplacement([&](sym::DimsAttr dims) {
    return builder.getAttr<sym::DimsAttr>(llvm::map_to_vector(dims.getValues(), rewrite));
  });
  replacer.addReplacement([&](MatrixAttr matrix) {
    return builder.getAttr<MatrixAttr>(matrix.getOperand(), rewrite(matrix.getOffset()),
                                       rewrite(matrix.getRowStride()),
                                       rewrite(matrix.getColumnStride()));
  });
  replacer.addReplacement([&](PlaceAttr place) {
    return builder.getAttr<PlaceAttr>(place.getOperand(), rewrite(place.getOffset()));
  });
  replacer.recursivelyReplaceElementsIn(model);
}

void moveLengthToDevice(func::FuncOp model) {
  auto [before, after] = *getCacheExtents(model);
  StringRef past = *before.getSymbol();
  auto onDevice = [&](const Dim &dim) {
    return dim.substituteSymbol(past, Dim::symbol(cache::length));
  };
  rewriteAttributes(model, onDevice);
  for (OpKind op : model.getOps<OpKind>())
    for (Value result : op->getResults())
      result.setType(typeOf(result).withShape(llvm::map_to_vector(
          shapeOf(result), [&](const Dim &extent) { return boundOnHost(onDevice(extent)); })));

  Ranges old = getRanges(model), ranges;
  for (const auto &[name, range] : old.symbols())
    if (name != past)
      ranges.setSymbol(name, range);
  Interval lengths = old.getSymbol(past);
  ranges.setSymbol(cache::length, lengths);
  ranges.setSymbol(cache::longest, lengths);
  setRanges(model, ranges);

  Builder builder(model.getContext());
  SmallVector<RequireAttr> requirements;
  auto require = [&](const Dim &lhs, const Dim &rhs, StringRef message) {
    requirements.push_back(builder.getAttr<RequireAttr>(
        boundOnHost(onDevice(lhs)), Relation::AtMost, -boundOnHost(-onDevice(rhs)), message));
  };
  require(after - before + lengths.lo, Dim::symbol(cache::capacity),
          "the cache must have room for the new positions");
  require(before, lengths.hi, "the capacity must not allow a longer past than was compiled for");
  for (RequireAttr required : getRequirements(model)) {
    if (required.getRelation() == Relation::Equal)
      requirements.push_back(builder.getAttr<RequireAttr>(
          required.getLhs().substituteSymbol(past, 0), Relation::Equal,
          required.getRhs().substituteSymbol(past, 0), required.getMessage()));
    else
      require(required.getLhs(), required.getRhs(), required.getMessage());
  }
  setRequirements(model, requirements);

  NamedAttribute name = builder.getNamedAttr(nameAttr, builder.getStringAttr(cache::lengthInput));
  (void)model.insertArgument(model.getNumArguments(), TensorType::get({1}, builder.getI64Type()),
                             builder.getDictionaryAttr(name), model.getLoc());
}

struct MoveLengthToDevice : impl::MoveLengthToDeviceBase<MoveLengthToDevice> {
  void rewrite(Block &, const Ranges &) override {
    std::optional<CacheExtents> extents = getCacheExtents(getOperation());
    if (extents && extents->before.getSymbol() && !usesDeviceLength(extents->before))
      moveLengthToDevice(getOperation());
  }
};

} // namespace
} // namespace warpsmith::graph
