// Rewrites a kernel's sm_80 machine code as PTX, an instruction at a time.
//
// NVIDIA publishes no meanings for SASS, so these come from what ptxas makes of known PTX. Uniform
// registers become ordinary ones. Scheduling and reconvergence are taken to be right, and dropped.

#pragma once

#include "compiler/binary/Parameters.h"

#include <map>

namespace warpsmith::sass {

/// What the cubin says of a kernel, beside its code.
struct Signature {
  std::string entry;
  std::vector<binary::Parameter> parameters;
  int64_t frameBytes = 0;
};

struct Translation {
  /// All its shared memory is dynamic.
  std::string ptx;
  /// Describes the instruction on each line.
  std::map<size_t, std::string> origins;
};

/// `listing` is nvdisasm's. Refuses, by name, the first instruction whose form it does not know.
Translation translate(std::string_view listing, const Signature &signature);

} // namespace warpsmith::sass
