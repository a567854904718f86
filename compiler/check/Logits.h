// How far narrower numbers move the predictions of a model.

#pragma once

#include "dialects/graph/evaluate/Array.h"

namespace warpsmith::check {

/// Means over the rows of a tensor of logits.
struct LogitDivergence {
  /// The Kullback-Leibler divergence of the softmax from the original's, in nats.
  double nats = 0;
  /// The fraction of rows whose largest logit is the original's.
  double sameTop = 0;
};

/// Rows lie along the last axis. Gives nothing if no row of `original` has a softmax over several
/// classes.
std::optional<LogitDivergence> compareLogits(const graph::Array &actual,
                                             const graph::Array &original);

} // namespace warpsmith::check
