// Tells a callee's saving of its caller's registers from its local arrays. ptxas counts the first
// as spills but does not mark them; only the unwinding table lists them.

#pragma once

#include "compiler/binary/FunctionCode.h"

namespace warpsmith::binary {

class SavedRegisters {
public:
  explicit SavedRegisters(const Cubin &cubin);

  /// Turns the accesses that save and restore into `Save`. Those of a function that the table
  /// leaves out become `Unmarked`.
  void mark(const Function &function, std::vector<Access> &accesses) const;

private:
  const Cubin &cubin;
  /// Sorted: where each described function starts, and the address after each save.
  std::vector<uint64_t> described, afterSaves;
};

} // namespace warpsmith::binary
