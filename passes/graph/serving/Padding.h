// What is known of a model at the positions where its mask is 0.

#pragma once

#include "dialects/graph/evaluate/Array.h"
#include "passes/graph/rewrite/IndexMaps.h"

namespace warpsmith::graph {

/// Evaluates elements from constants and from the 0 at one place of the mask. Whatever else they
/// depend on is taken to be finite.
class Padding {
public:
  /// `place` is an index into `mask`, over the coordinates of `ranges`.
  Padding(mlir::Value mask, Dims place, Ranges ranges)
      : padded{mask, std::move(place)}, ranges(std::move(ranges)) {}

  std::optional<Scalar> valueOf(const TensorElement &element);
  /// Whether a mask makes this score so low that a softmax gives it no weight.
  bool isMasked(const TensorElement &score);

private:
  /// `scalar` is in the body of a map, which is at `index`.
  std::optional<Scalar> valueOf(mlir::Value scalar, const Dims &index);
  bool isMasked(mlir::Value scalar, const Dims &index);

  TensorElement padded;
  Ranges ranges;
  /// Limits the search, which would otherwise go through all layers on every path.
  int stepsLeft = 10000;
};

} // namespace warpsmith::graph
