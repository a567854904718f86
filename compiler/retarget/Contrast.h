// Runs the original kernel and the new bundle on the same inputs. The trace has already shown that
// they agree over the reals; this shows that they round alike, and checks the trace itself.

#pragma once

#include "compiler/description/Invocation.h"
#include "compiler/retarget/KernelCode.h"
#include "compiler/trial/Budget.h"
#include "runtime/Model.h"

namespace warpsmith::retarget {

struct Agreement {
  std::string output;
  /// "ordinary" or "large"
  std::string_view inputs;
  double error;
};

struct Contrast {
  struct Times {
    double originalSeconds, newSeconds;
  };

  std::vector<Agreement> agreements;
  /// Only on a card that runs the original as it is.
  std::optional<Times> times;
};

/// Refuses if an output differs by more than the budget.
Contrast contrast(const KernelCode &code, const description::Invocation &invocation,
                  const runtime::Model &model, trial::Budget budget);

} // namespace warpsmith::retarget
