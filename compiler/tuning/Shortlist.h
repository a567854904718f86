// Which of an op's hundreds of candidates are worth measuring in a bucket.

#pragma once

#include "compiler/pipeline/Kernels.h"

namespace warpsmith::tuning {

struct Shortlist {
  /// Those that an untuned compile would use in the bucket come first.
  llvm::SmallVector<const arbiter::Contender *> contenders;
  size_t incumbents = 0;
};

/// The incumbents, every hand-written kernel, and likely rivals up to `breadth` in all.
Shortlist drawShortlist(const KernelFamily &family, Interval bucket, size_t breadth);

} // namespace warpsmith::tuning
