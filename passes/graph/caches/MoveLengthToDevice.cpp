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
  AttrTypeReplacer replacer;
  addDimReplacements(replacer, rewrite);
  replacer.recursivelyReplaceElementsIn(model);
}

/// A requirement that only limits the length, as a table of positions does, becomes one on
/// `cache::length`, which kernels check. The host checks any other for every length that may occur.
void moveRequirements(func::FuncOp model, const CacheExtents &extents, Interval lengths) {
  Builder builder(model.getContext());
  StringRef past = *extents.before.getSymbol();
  Dim length = Dim::symbol(cache::length), longest = Dim::symbol(cache::longest);
  SmallVector<RequireAttr> requirements;
  auto add = [&](const Dim &lhs, Relation relation, const Dim &rhs, const Twine &message) {
    requirements.push_back(builder.getAttr<RequireAttr>(lhs, relation, rhs, message.str()));
  };
  auto atShortest = [&](const Dim &dim) { return dim.substituteSymbol(past, lengths.lo); };
  auto atWorst = [&](const Dim &dim) {
    return boundOnHost(dim.substituteSymbol(past, length + lengths.lo))
        .substituteSymbol(cache::longest, longest - lengths.lo);
  };
  auto move = [&](const Dim &lhs, Relation relation, const Dim &rhs, StringRef message) {
    auto [slope, room] = (rhs - lhs).splitMultiples(extents.before);
    bool isLinear = slope.isConstant() && !mentions(room, extents.before);
    if (!isLinear)
      return add(atWorst(lhs), relation, -atWorst(-rhs),
                 message + ", whatever the length up to the caches' capacity");
    add(atShortest(lhs), relation, atShortest(rhs), message);
    if (slope.constantTerm() < 0)
      add(length, Relation::AtMost, floorDiv(room, -slope), message);
  };
  move(extents.after, Relation::AtMost, Dim::symbol(cache::capacity),
       "the caches must have room for the new positions");
  add(length, Relation::AtMost, lengths.hi, "the length must be one that was compiled for");
  for (RequireAttr required : getRequirements(model))
    move(required.getLhs(), required.getRelation(), required.getRhs(), required.getMessage());
  setRequirements(model, requirements);
}

struct MoveLengthToDevice : impl::MoveLengthToDeviceBase<MoveLengthToDevice> {
  void rewrite(Block &, const Ranges &old) override {
    func::FuncOp model = getOperation();
    auto [before, after] = getCacheExtents(model).value_or(CacheExtents());
    if (!before.getSymbol() || usesDeviceLength(before))
      return;
    StringRef past = *before.getSymbol();
    auto onDevice = [&](const Dim &dim) {
      return dim.substituteSymbol(past, Dim::symbol(cache::length));
    };
    rewriteAttributes(model, onDevice);
    for (OpKind op : model.getOps<OpKind>())
      for (Value result : op->getResults())
        result.setType(typeOf(result).withShape(llvm::map_to_vector(
            shapeOf(result), [&](const Dim &extent) { return boundOnHost(onDevice(extent)); })));

    Ranges ranges;
    for (const auto &[name, range] : old.symbols())
      if (name != past)
        ranges.setSymbol(name, range);
    Interval lengths = old.getSymbol(past);
    ranges.setSymbol(cache::length, lengths);
    ranges.setSymbol(cache::longest, lengths);
    setRanges(model, ranges);
    moveRequirements(model, {before, after}, lengths);

    Builder builder(model.getContext());
    NamedAttribute name = builder.getNamedAttr(nameAttr, builder.getStringAttr(cache::lengthInput));
    (void)model.insertArgument(model.getNumArguments(), TensorType::get({1}, builder.getI64Type()),
                               builder.getDictionaryAttr(name), model.getLoc());
  }
};

} // namespace
} // namespace warpsmith::graph
