// How far a result may be from the reference, and how far it was.

#pragma once

#include <cstdint>
#include <string>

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

struct Comparison {
  bool passed = true;
  double error = 0;
  /// Elements past their own limit. Integers, infinities and NaNs must match exactly.
  int64_t wrongCount = 0;
  /// "element [3, 17] is 0.5, not 0.25"; empty if none differs.
  std::string worstElement;
  int64_t worstIndex = 0;

  std::string describe() const;
};

} // namespace warpsmith::check
