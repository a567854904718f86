// How far a result may be from the reference.

#pragma once

#include <string_view>

namespace mlir {
class Operation;
} // namespace mlir

namespace warpsmith::check {

struct Budget {
  std::string_view precision;
  /// On the L2 norm of the error, relative to that of the reference.
  double limit;
  /// Whether the model rounds to FP8 or FP4 as it runs.
  bool roundsToCodes = false;

  /// The norm hides one wrong element among a million, so each element has a limit too. It is
  /// relative to the element's own size plus the tensor's root mean square.
  double elementLimit() const { return 10 * limit; }
};

/// The budget of the coarsest float type that `op` or anything in it uses.
Budget budgetFor(mlir::Operation *op);

} // namespace warpsmith::check
