// Builds primitives, and infers their types.

#pragma once

#include "dialects/graph/evaluate/Evaluate.h"

namespace warpsmith::graph {

struct TensorBuilder : mlir::ImplicitLocOpBuilder {
  using ImplicitLocOpBuilder::ImplicitLocOpBuilder;
  using Value = mlir::Value;
  /// Gets the elements of the inputs, and builds their scalar code with this same builder.
  using Formula = llvm::function_ref<Value(mlir::ValueRange)>;

  Value map(TensorType type, mlir::ValueRange inputs, Formula formula) {
    return MapOp::create(*this, type, inputs, [&](OpBuilder &inner, auto, mlir::ValueRange x) {
      InsertionGuard guard(*this);
      restoreInsertionPoint(inner.saveInsertionPoint());
      return formula(x);
    });
  }
  Value map(mlir::Type element, mlir::ValueRange inputs, Formula formula) {
    return map(typeOf(inputs.front()).withElementType(element), inputs, formula);
  }
  /// A map of one scalar op.
  template <typename Op>
  Value apply(mlir::Type element, mlir::ValueRange inputs) {
    return map(element, inputs, [&](mlir::ValueRange x) { return Op::create(*this, x[0], x[1]); });
  }
  /// The product at each position, of floats or of integers.
  Value multiply(mlir::Type element, Value a, Value b) {
    return element.isInteger() ? apply<mlir::arith::MulIOp>(element, {a, b})
                               : apply<mlir::arith::MulFOp>(element, {a, b});
  }
  /// The same values, stored as another type.
  Value copy(Value x, mlir::Type element) {
    return map(element, x, [](mlir::ValueRange elements) { return elements[0]; });
  }
  /// A tensor filled with the identity of a reduction.
  Value identity(TensorType type, ReduceKind kind = ReduceKind::Sum) {
    auto value = toAttribute(getIdentity(kind, type.getComputeType()), type.getComputeType());
    return map(type, {}, [&](auto) { return mlir::arith::ConstantOp::create(*this, value); });
  }
  Value reduce(ReduceKind kind, Value x, int64_t axis) {
    Dims shape(shapeOf(x));
    shape[axis] = 1;
    return ReduceOp::create(*this, typeOf(x).withShape(shape), kind, x, axis);
  }
  Value reshape(Value x, llvm::ArrayRef<Dim> shape) {
    return ReshapeOp::create(*this, typeOf(x).withShape(shape), x);
  }
  Value broadcast(Value x, llvm::ArrayRef<Dim> shape) {
    return BroadcastOp::create(*this, typeOf(x).withShape(shape), x);
  }
  /// Puts `extents` in the place of `count` axes.
  Value reshapeAxes(Value x, size_t first, size_t count, llvm::ArrayRef<Dim> extents) {
    Dims shape(shapeOf(x).take_front(first));
    llvm::append_range(shape, extents);
    llvm::append_range(shape, shapeOf(x).drop_front(first + count));
    return reshape(x, shape);
  }
  Value moveAxis(Value x, int64_t from, int64_t to) {
    auto order = llvm::to_vector(llvm::seq(rankOf(x)));
    order.erase(order.begin() + from);
    order.insert(order.begin() + to, from);
    auto shape = llvm::map_to_vector(order, [&](int64_t axis) { return shapeOf(x)[axis]; });
    return TransposeOp::create(*this, typeOf(x).withShape(shape), x, order);
  }
  /// Swaps the last two axes.
  Value transpose(Value matrices) {
    return moveAxis(matrices, rankOf(matrices) - 1, rankOf(matrices) - 2);
  }
  Value concat(llvm::ArrayRef<Value> parts, size_t axis) {
    Dims shape(shapeOf(parts.front()));
    for (Value part : parts.drop_front())
      shape[axis] += shapeOf(part)[axis];
    return ConcatOp::create(*this, typeOf(parts.front()).withShape(shape), parts, axis);
  }
  Value sliceAxis(Value x, size_t axis, const Dim &first, const Dim &count) {
    Dims starts(rankOf(x), 0), shape(shapeOf(x));
    starts[axis] = first;
    shape[axis] = count;
    return SliceOp::create(*this, typeOf(x).withShape(shape), x, starts, Extents(shape.size(), 1));
  }
  /// Starts at `column` along the last axis, and at 0 along the others.
  Value slice(Value x, llvm::ArrayRef<Dim> shape, const Dim &column = 0) {
    Dims starts(shape.size(), 0);
    starts.back() = column;
    return SliceOp::create(*this, typeOf(x).withShape(shape), x, starts, Extents(shape.size(), 1));
  }
};

} // namespace warpsmith::graph
