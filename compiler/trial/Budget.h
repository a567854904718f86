// How far a result may be from the reference.

#pragma once

#include <cstdint>
#include <string_view>

namespace mlir {
class Operation;
} // namespace mlir

namespace warpsmith::trial {

struct Budget {
  std::string_view precision;
  /// On the L2 norm of the error, relative to that of the reference.
  double limit;
  /// Whether the model rounds to FP8 or FP4 as it runs.
  bool roundsToCodes = false;
  /// How many elements of an integer result may differ.
  int64_t flips = 0;
  /// What `limit` was before it was widened; 0 if it has not been.
  double usualLimit = 0;

  /// The limit for each element, since the norm hides one wrong element among a million. It is
  /// relative to the element's own size plus the tensor's root mean square.
  double elementLimit() const { return perElement * limit; }
  static constexpr double perElement = 10;

  /// Raises the limit, to at most ten times the usual one, and never near the result's own size.
  void widenTo(double wanted);
};

/// The budget of the coarsest float type that `op` or anything in it uses.
Budget budgetFor(mlir::Operation *op);

} // namespace warpsmith::trial
