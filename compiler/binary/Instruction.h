// The few fields of machine instructions that tell of spills, stacks and loops. The encoding is
// that of sm_70 to sm_121, as found by experiment: see docs/internals/cubins.md.

#pragma once

#include "llvm/Support/Endian.h"

#include <array>
#include <string_view>

namespace warpsmith::binary {

inline bool isEncodingKnown(int architecture) { return architecture >= 70 && architecture < 130; }

/// Bits 0 to 8. The three above them give the form of the operands.
enum class Opcode : uint16_t {
  Iadd3 = 0x010,
  Lea = 0x011,
  Lop3 = 0x012,
  Imad = 0x024,
  Iadd = 0x035,
  Viadd = 0x036,
  Imma = 0x037,
  Hmma = 0x03c,
  Bmma = 0x03d,
  Dmma = 0x03f,
  Qmma = 0x07a,
  Omma = 0x07f,
  CallAbsolute = 0x143,
  CallRelative = 0x144,
  Bra = 0x147,
  Brx = 0x149,
  Exit = 0x14d,
  Ret = 0x150,
  FirstMemory = 0x180,
  Ldc = 0x182,
  Ldl = 0x183,
  Lds = 0x184,
  Stl = 0x187,
  Sts = 0x188,
  Membar = 0x192,
  Errbar = 0x1ab,
  Ldcu = 0x1ac,
  LastMemory = 0x1bf,
  Warpgroup = 0x1c5,
  SetMaxRegisters = 0x1c8,
  TensorMemoryMma = 0x1ea,
  Hgmma = 0x1f0,
  Igmma = 0x1f1,
  Bgmma = 0x1f2,
  Qgmma = 0x1f3,
};

class Instruction {
public:
  static constexpr uint32_t size = 16, stackPointer = 1, zeroRegister = 255;

  /// `code` must hold a whole instruction at `offset`.
  Instruction(std::string_view code, uint32_t offset)
      : offset(offset), low(llvm::support::endian::read64le(&code[offset])),
        high(llvm::support::endian::read64le(&code[offset + 8])) {}

  Opcode opcode() const { return Opcode(bits(0, 9)); }
  bool hasImmediate() const { return bits(9, 3) == 4; }
  uint32_t immediate() const { return bits(32, 32); }
  uint32_t destination() const { return bits(16, 8); }
  uint32_t firstSource() const { return bits(24, 8); }
  uint32_t thirdSource() const { return bits(64, 8); }

  /// For a load or a store. A width that is not known is 0.
  int accessBytes() const { return std::array{1, 1, 2, 2, 4, 8, 16, 0}[bits(73, 3)]; }
  uint32_t accessOffset() const { return bits(40, 24); }

  /// For a branch, a call, a return or an exit: whether no predicate can skip it.
  bool isAlwaysTaken() const {
    constexpr uint32_t alwaysTrue = 7;
    bool testsDivergence = opcode() == Opcode::Bra && (!hasImmediate() || bits(32, 2) != 0);
    return bits(12, 4) == alwaysTrue && bits(87, 4) == alwaysTrue && !testsDivergence;
  }

  /// Where a branch or a relative call goes, within its section.
  int64_t target(int architecture) const {
    int64_t words = static_cast<int64_t>(low) >> 34;
    return offset + size + 4 * (architecture >= 90 ? words * 256 + bits(16, 8) : words);
  }

  /// For `Warpgroup`: whether it waits until no wgmma is in flight.
  bool waitsForAllWgmma() const { return bits(47, 1) && bits(72, 6) == 0; }

  const uint32_t offset;

private:
  uint32_t bits(int first, int count) const {
    return (first < 64 ? low >> first : high >> (first - 64)) & ((uint64_t{1} << count) - 1);
  }

  uint64_t low, high;
};

} // namespace warpsmith::binary
