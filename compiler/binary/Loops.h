// Which instructions of a function can run more than once in one call.

#pragma once

#include "compiler/binary/Cubin.h"

namespace warpsmith::binary {

class Loops {
public:
  Loops(const Cubin &cubin, const Function &function);

  /// Whether the instruction at `offset`, in the function's section, lies on a cycle.
  bool contain(uint32_t offset) const;

private:
  uint32_t begin;
  std::vector<bool> isOnCycle;
};

} // namespace warpsmith::binary
