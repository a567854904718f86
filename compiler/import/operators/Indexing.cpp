// Gathers and scatters.

#include "compiler/import/Node.h"
#include "compiler/import/Operators.h"
#include "compiler/import/operators/SortedScatter.h"
#include "dialects/graph/evaluate/Evaluate.h"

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
  n.emit(n.gather(x, tuples.shape, tuples.subscripts));
}

Value wrapIndex(Node &n, Value index, const Dim &extent) {
  return n.map({n.cast(index, n.i64()), n.extent(extent)},
               [](Expr i, Expr count) { return select(i < 0, i + count, i); });
}

StringRef getReduction(Node &n) {
  return n.choice("reduction", {"none", "add", "mul", "max", "min"});
}

Value getIdentity(Node &n, ReduceKind kind, Type type) {
  // The primitives' min and max compare signed numbers.
  if (type.isUnsignedInteger() && (kind == ReduceKind::Max || kind == ReduceKind::Min))
    return n.fill({}, type, kind == ReduceKind::Max ? 0 : -1);
  return n.constant({type, {}, {graph::getIdentity(kind, graph::getComputeType(type))}});
}

/// A scatter with a reduction along `axis`, without atomics: each position looks through all the
/// updates for its own. `updates` has the shape of `dest` off that axis.
Value accumulate(Node &n, Value dest, Value indices, Value updates, int64_t axis) {
  auto kind = llvm::StringSwitch<ReduceKind>(getReduction(n))
                  .Case("add", ReduceKind::Sum)
                  .Case("mul", ReduceKind::Prod)
                  .Case("max", ReduceKind::Max)
                  .Default(ReduceKind::Min);
  Value identity = getIdentity(n, kind, wideTypeOf(dest));
  auto combine = [&](Expr a, Expr b) {
    if (kind == ReduceKind::Sum || kind == ReduceKind::Prod)
      return kind == ReduceKind::Sum ? a + b : a * b;
    return kind == ReduceKind::Max ? maximum(a, b) : minimum(a, b);
  };
  if (isWorthSorting(shapeOf(dest), shapeOf(updates), axis))
    return n.map(
        {dest, combineBySorting(n, shapeOf(dest), indices, updates, axis, identity, combine)},
        combine);
  Value positions = n.unsqueeze(n.iota(shapeOf(dest), axis), axis + 1);
  Value hits = n.map({identity, n.unsqueeze(updates, axis), n.unsqueeze(indices, axis), positions},
                     [](Expr nothing, Expr update, Expr index, Expr position) {
                       return select(equal(index, position), update, nothing);
                     });
  Value total = n.squeeze(n.reduce(kind, hits, axis + 1), axis + 1);
  return n.map({dest, total}, combine);
}

void importScatterElements(Node &n) {
  bool overwrites = getReduction(n) == "none";
  Value x = n.input(0, overwrites ? Anything : Numbers);
  Value indices = n.input(1, Indices, rankOf(x), rankOf(x));
  Value updates = n.conform(n.inputLike(2, x), shapeOf(indices), "each update needs an index");
  int64_t axis = n.axisOf(x, 0);
  SmallVector<Subscript> subscripts = getElementSubscripts(n, x, indices, axis);
  if (overwrites)
    return n.emit(n.scatter(updates, x, subscripts));

  indices = wrapIndex(n, subscripts[axis].index, shapeOf(x)[axis]);
  for (int64_t i = 0; i < rankOf(x); ++i) {
    Dim missing = i == axis ? 0 : shapeOf(x)[i] - shapeOf(updates)[i];
    indices = n.pad(indices, i, 0, missing, n.extent(-1));
    updates = n.pad(updates, i, 0, missing, n.fill({}, elementTypeOf(x), 0));
  }
  n.emit(accumulate(n, x, indices, updates, axis));
}

void importScatterND(Node &n) {
  bool overwrites = getReduction(n) == "none";
  Value x = n.input(0, overwrites ? Anything : Numbers), indices = n.input(1, Indices, 1);
  Tuples tuples(n, x, indices, 0);
  Value updates = n.conform(n.inputLike(2, x), tuples.shape, "the updates must match the indices");
  if (overwrites)
    return n.emit(n.scatter(updates, x, tuples.subscripts));

  Value flat = n.extent(0);
  for (int64_t i = 0; i < tuples.length; ++i)
    flat = n.map(
        {flat, n.extent(shapeOf(x)[i]), wrapIndex(n, tuples.subscripts[i].index, shapeOf(x)[i])},
        [](Expr outer, Expr count, Expr index) { return outer * count + index; });
  int64_t listRank = rankOf(indices) - 1;
  Value rows = accumulate(n, n.mergeAxes(x, 0, tuples.length), n.mergeAxes(flat, 0, listRank),
                          n.mergeAxes(updates, 0, listRank), 0);
  n.emit(n.reshape(rows, shapeOf(x)));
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
  constexpr StringRef slow = "A large reduction of fixed size sorts its updates. Any other takes "
                             "time in the product of positions and updates.";
  static const Operator table[] = {
      {"Gather", 2, importGather, "axis"},
      {"GatherElements", 2, importGatherElements, "axis"},
      {"GatherND", 2, importGatherND, "batch_dims"},
      {"ScatterElements", 3, importScatterElements, "axis reduction", slow},
      {"ScatterND", 3, importScatterND, "reduction", slow},
      {"TensorScatter", 3, importTensorScatter, "axis mode"},
  };
  return table;
}

} // namespace warpsmith::import
