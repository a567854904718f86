// A decoded kernel: a flat list of instructions over the rows of a warp's register file.

#pragma once

#include "simulator/ptx/Syntax.h"

#include <memory>
#include <string>

namespace warpsmith::sim {

class Warp;
struct Instruction;

constexpr int warpSize = 32;
/// One bit a lane.
using Mask = uint32_t;
constexpr Mask allLanes = ~Mask{0};

/// Where a value lies in a warp's register file, in 32-bit words. Values of up to 32 bits take a
/// word a lane, with unspecified upper bits; 64-bit values take two; a predicate is one `Mask`.
using Slot = uint32_t;

using Handler = void (*)(Warp &, const Instruction &, Mask);

/// One step of a PTX statement. Most statements are a single step.
struct Instruction {
  Handler run;
  /// Whatever else `run` needs.
  const void *closure = nullptr;
  /// The step runs in the lanes of predicate `guard`, xor `guardFlip`.
  Slot guard = 0;
  Mask guardFlip = 0;
  Slot result = 0;
  std::array<Slot, 4> sources{};
  const ptx::Statement *statement = nullptr;
};

/// Every byte of fresh memory and registers: NaN in each float type, and a wild address.
constexpr unsigned char poisonByte = 0xFF;
constexpr uint32_t poisonWord = poisonByte * 0x01010101u;

struct Kernel {
  struct Parameter {
    uint32_t offset, size;
  };

  std::string name;
  ptx::LaunchBounds bounds;
  std::vector<Parameter> parameters;
  uint32_t parameterBytes = 0;

  std::vector<Instruction> code;
  std::vector<std::shared_ptr<const void>> closures;
  /// A warp's register file at its start: constants, and poison.
  std::vector<uint32_t> initialRegisters;
  /// How many registers can hold the result of a wgmma that is still in flight.
  uint32_t accumulatorCount = 0;

  const std::vector<std::byte> *constantBank = nullptr;
  uint32_t localBytes = 0;
  uint32_t staticSharedBytes = 0;
  uint32_t dynamicSharedOffset = 0;
  /// Results may then depend on the order of blocks, so they run one at a time.
  bool hasGlobalAtomics = false;
};

} // namespace warpsmith::sim
