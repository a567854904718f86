// Finds what a kernel computes: traces every block or shows it to be a twin, reads every element
// that it stores, and accepts only if all elements of an output share one formula and one rule for
// their coordinates.

#pragma once

#include "compiler/retarget/KernelCode.h"
#include "compiler/retarget/read/Fit.h"

namespace warpsmith::retarget {

struct Recovery {
  std::unique_ptr<FormulaPool> formulas = std::make_unique<FormulaPool>();
  /// One for each output, in the description's order.
  std::vector<Definition> definitions;
  uint64_t blocks = 0;
  /// Those that were no twins. Blocks that start at once are all traced, so it varies with the
  /// cores.
  uint64_t tracedBlocks = 0;
};

/// Called as blocks are finished, by one thread at a time.
using Progress = std::function<void(size_t done, size_t total)>;

/// Refuses whatever it cannot account for, and names the instruction or the element.
Recovery recover(const KernelCode &code, const description::Invocation &invocation,
                 const Progress &progress);

} // namespace warpsmith::retarget
