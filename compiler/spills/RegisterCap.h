// The most registers that ptxas could give a kernel, and what set that.

#pragma once

#include "compiler/spills/Survey.h"

namespace warpsmith::spills {

/// The most registers that a thread can have while an SM holds `blocks` blocks of `threads`.
int64_t registersFor(int64_t threads, int64_t blocks);

struct RegisterCap {
  explicit RegisterCap(const Measurement &kernel);

  int64_t registers;
  /// Such as `-maxrregcount`. A cubin records only the cap, so this may name two causes that fit.
  std::string origin;
};

/// The kernel's registers against its cap, as a sentence.
std::string explainRegisters(const Measurement &kernel);

} // namespace warpsmith::spills
