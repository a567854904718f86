// Recognises a softmax along the last axis, and the log-sum-exp of the same rows, however their
// work is divided among maps.

#pragma once

#include "dialects/graph/GraphOps.h"

namespace warpsmith::graph {

struct TensorBuilder;

struct Softmax {
  mlir::Value scores;
  bool zeroesDeadRows = false, zeroesNanRows = false;
  /// The reductions, and the views of their results.
  llvm::SmallVector<mlir::Operation *, 4> rowOps;
};

struct LogSumExp {
  /// Its last step, or null.
  MapOp map;
  /// Whether it subtracts even a maximum that is infinite, which makes the row's result NaN.
  bool subtractsInfinity = false;
};

/// Whether the op keeps every row as it is, or works on it element by element.
bool keepsRows(mlir::Operation *op);

/// The tensor that an argument of a map's body is an element of, or null.
mlir::Value tensorOf(mlir::Value scalar);

/// The softmax that is the left factor of a product.
std::optional<Softmax> matchSoftmax(DotOp second);

/// The primitives of such a softmax, with a result of this type.
mlir::Value createSoftmax(TensorBuilder &builder, const Softmax &softmax, TensorType type);
/// Those of the log-sum-exp of each row, in f32, which an attention's kernel gives.
mlir::Value createLogSumExp(TensorBuilder &builder, mlir::Value scores);

/// A softmax over scores and one more element for each row, whose weight is then dropped.
struct SoftmaxWithSinks {
  mlir::Value scores, sinks;
};

/// The same, if the left factor is that.
std::optional<SoftmaxWithSinks> matchSoftmaxWithSinks(DotOp second);

/// Whether `map` yields `log(sum(exp(scores - shift))) + shift`, where the shift is the maximum of
/// the row, or 0 in place of an infinite one. If so, this adds to the softmax's `rowOps`.
std::optional<LogSumExp> matchLogSumExp(MapOp map, Softmax &softmax);

} // namespace warpsmith::graph
