// Gathers and scatters.

#include "compiler/import/Node.h"
#include "compiler/import/Operators.h"

using namespace mlir;

namespace warpsmith::import {
namespace {

void importGather(Node &n) {
  Value x = n.input(0), indices = n.input(1, Indices);
  int64_t axis = n.axisOf(x, 0);
  n.emit(n.take(x, axis, n.checkIndices(indices, x, axis)));
}

/// `indices` addresses `axis`, and along the other axes each element keeps its place.
SmallVector<Subscript> getSubscriptsAlong(int64_t axis, Value indices) {
  SmallVector<Subscript> subscripts;
  for (int64_t i = 0; i < rankOf(indices); ++i)
    subscripts.push_back({i == axis ? indices : Value(), i});
  return subscripts;
}

/// The same for GatherElements and ScatterElements, whose indices are checked against `x`.
SmallVector<Subscript> getElementSubscripts(Node &n, Value x, Value indices, int64_t axis) {
  for (int64_t i = 0; i < rankOf(x); ++i)
    if (i != axis)
      n.requireAtMost(shapeOf(indices)[i], shapeOf(x)[i], "the indices must not outsize the data");
  return getSubscriptsAlong(axis, n.checkIndices(indices, x, axis));
}

void importGatherElements(Node &n) {
  Value x = n.input(0), indices = n.input(1, Indices, rankOf(x), rankOf(x));
  n.emit(n.gather(x, shapeOf(indices), getElementSubscripts(n, x, indices, n.axisOf(x, 0))));
}

/// How GatherND and ScatterND address `x`: the last axis of `indices` holds tuples of subscripts.
struct Tuples {
  Tuples(Node &n, Value x, Value indices, int64_t batchRank) {
    int64_t last = rankOf(indices) - 1;
    length = shapeOf(indices)[last].getConstant().value_or(0);
    if (batchRank < 0 || batchRank > last || length < 1 || batchRank + length > rankOf(x))
      n.fail("indices of shape {} cannot address data of shape {}",
             graph::toString(shapeOf(indices)), graph::toString(shapeOf(x)));
    shape = Dims(shapeOf(indices).drop_back());
    for (int64_t axis = 0; axis < batchRank; ++axis) {
      n.requireEqual(shape[axis], shapeOf(x)[axis], "the batch extents must agree");
      subscripts.push_back({.axis = axis});
    }
    llvm::append_range(shape, shapeOf(x).drop_front(batchRank + length));
    for (int64_t i = 0; i < length; ++i) {
      Value index = n.squeeze(n.slice(indices, last, i, 1), last);
      index = n.checkIndices(index, x, batchRank + i);
      subscripts.push_back({n.padRank(index, std::ssize(shape))});
    }
    for (int64_t axis = last; axis < std::ssize(shape); ++axis)
      subscripts.push_back({.axis = axis});
  }

  int64_t length;
  /// The shape of the elements that move.
  Dims shape;
  SmallVector<Subscript> subscripts;
};

void importGatherND(Node &n) {
  Value x = n.input(0);
  Tuples tuples(n, x, n.input(1, Indices, 1), n.integer("batch_dims", 0));
  Value rows = n.gather(x, tuples.shape, tuples.subscripts);
  if (!n.flag("batch_dims"))
    n.noteGathered(rows, n.input(1));
  n.emit(rows);
}

std::optional<ReduceKind> getReduction(Node &n) {
  return llvm::StringSwitch<std::optional<ReduceKind>>(
             n.choice("reduction", {"none", "add", "mul", "max", "min"}))
      .Case("add", ReduceKind::Sum)
      .Case("mul", ReduceKind::Prod)
      .Case("max", ReduceKind::Max)
      .Case("min", ReduceKind::Min)
      .Default(std::nullopt);
}

void importScatterElements(Node &n) {
  Value x = n.input(0, getReduction(n) ? Numbers : Anything);
  Value indices = n.input(1, Indices, rankOf(x), rankOf(x));
  Value updates = n.conform(n.inputLike(2, x), shapeOf(indices), "each update needs an index");
  n.emit(
      n.scatter(updates, x, getElementSubscripts(n, x, indices, n.axisOf(x, 0)), getReduction(n)));
}

void importScatterND(Node &n) {
  Value x = n.input(0, getReduction(n) ? Numbers : Anything), indices = n.input(1, Indices, 1);
  Tuples tuples(n, x, indices, 0);
  Value updates = n.conform(n.inputLike(2, x), tuples.shape, "the updates must match the indices");
  Value chosen = getReduction(n) ? nullptr : n.updateUnderMask(x, indices, updates);
  n.emit(chosen ? chosen : n.scatter(updates, x, tuples.subscripts, getReduction(n)));
}

void importTensorScatter(Node &n) {
  Value cache = n.input(0, Anything, 2),
        update = n.input(1, Anything, rankOf(cache), rankOf(cache));
  int64_t axis = n.axisOf(cache, -2);
  if (axis == 0)
    n.fail("the sequence axis cannot be the batch axis");
  Dims shape(shapeOf(cache));
  Dim capacity = std::exchange(shape[axis], shapeOf(update)[axis]);
  update = n.conform(update, shape, "the update must match the cache off the sequence axis");
  n.requireAtMost(shape[axis], capacity, "the update must fit the cache");

  Value starts = n.extent(0);
  if (n.hasInput(2))
    starts = n.conform(n.input(2, Indices), shape[0], "each sample needs a write index");
  bool circular = n.choice("mode", {"linear", "circular"}) == "circular";
  if (!circular)
    starts = n.checkStarts(starts, shape[axis], capacity);
  Value positions = n.map(
      {n.iota(shape, axis), n.padRank(n.cast(starts, n.i64()), rankOf(cache)), n.extent(capacity)},
      [&](Expr i, Expr start, Expr size) { return circular ? (start + i) % size : start + i; });
  n.emit(n.scatter(update, cache, getSubscriptsAlong(axis, positions)));
}

} // namespace

OperatorTable getIndexingOperators() {
  static const Operator table[] = {
      {"Gather", 2, importGather, "axis"},
      {"GatherElements", 2, importGatherElements, "axis"},
      {"GatherND", 2, importGatherND, "batch_dims"},
      {"ScatterElements", 3, importScatterElements, "axis reduction"},
      {"ScatterND", 3, importScatterND, "reduction"},
      {"TensorScatter", 3, importTensorScatter, "axis mode"},
  };
  return table;
}

} // namespace warpsmith::import
