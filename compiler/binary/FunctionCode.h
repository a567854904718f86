// What one pass over a function's instructions finds.

#pragma once

#include "compiler/binary/Cubin.h"

namespace warpsmith::binary {

/// An instruction that moves a value to or from the stack, or spills it to shared memory.
struct Access {
  enum class Kind {
    Spill,
    SharedSpill,
    /// A callee keeping its caller's register. ptxas counts these as spills.
    Save,
    /// A local array or struct, or the arguments of a call.
    Array,
    /// A spill or an array: the cubin does not mark its spills.
    Unmarked,
  };

  uint32_t offset;
  Kind kind;
  bool isStore;
  int bytes;
};

/// In rising order of rank: a kernel is known by its highest.
enum class Mma { None, Warp, Warpgroup, TensorMemory };

struct FunctionCode {
  struct Call {
    uint32_t offset;
    /// An index into `Cubin::functions`; nothing for a call through a pointer.
    std::optional<uint32_t> callee;
  };

  FunctionCode(const Cubin &cubin, const Function &function);

  /// In order. None is a `Save` yet.
  std::vector<Access> accesses;
  /// Those within its own section.
  std::vector<Call> calls;
  /// The offsets of those that leave it.
  std::vector<uint32_t> farCalls;
  /// The counts that setmaxnreg gives its warps.
  std::vector<int64_t> registerLimits;
  /// Of its instructions, and the constants that ptxas made for them.
  uint64_t hash = 0;
  Mma mma = Mma::None;
  /// A marked spill is an instruction that cannot be decoded.
  bool hasUnknownSpill = false;
  bool usesAlloca = false;
  /// It touches memory other than its stack and constants.
  bool hasEffect = false;
  /// It has several wgmma, and waits for each before it starts the next.
  bool hasSerialWgmma = false;
};

} // namespace warpsmith::binary
