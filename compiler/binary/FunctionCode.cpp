#include "compiler/binary/FunctionCode.h"

#include "compiler/binary/Instruction.h"

#include "llvm/Support/xxhash.h"

#include <algorithm>
#include <span>

namespace warpsmith::binary {

/// ptxas marks its spills from release 12.6 on.
static bool marksSpills(const Text &text) {
  return text.release >= 126 || !text.spillSites.empty();
}

/// Whether an integer operation moves the stack pointer by an amount that only a run knows. A
/// frame subtracts a constant, aligns the pointer in place, and restores it with a move.
static bool movesStackByVariable(const Instruction &instruction) {
  if (instruction.destination() != Instruction::stackPointer)
    return false;
  if (instruction.opcode() == Opcode::Imad &&
      instruction.firstSource() == Instruction::zeroRegister)
    return false;
  bool addsRegister = instruction.opcode() == Opcode::Imad &&
                      instruction.thirdSource() != Instruction::zeroRegister;
  return !instruction.hasImmediate() || addsRegister ||
         instruction.firstSource() != Instruction::stackPointer;
}

namespace {

class Scanner {
public:
  Scanner(const Cubin &cubin, const Function &function, FunctionCode &code)
      : cubin(cubin), function(function), text(cubin.texts[function.text]), code(code) {}

  void run() {
    auto site = std::ranges::lower_bound(text.spillSites, function.begin);
    for (offset = function.begin; function.end - offset >= Instruction::size;
         offset += Instruction::size) {
      Instruction instruction(text.code, offset);
      if (site != text.spillSites.end() && *site == offset) {
        readSpill(instruction);
        site = std::upper_bound(site, text.spillSites.end(), offset);
      } else {
        read(instruction);
      }
    }
    bool isLast = function.end == text.code.size();
    code.hasUnknownSpill |= text.hasUnknownAnnotation ||
                            (site != text.spillSites.end() && (*site < function.end || isLast));
    code.hasSerialWgmma = wgmmaCount > 1 && !overlapsWgmma && !isWgmmaInFlight;
  }

private:
  void readSpill(const Instruction &instruction) {
    Opcode opcode = instruction.opcode();
    bool isLocal = opcode == Opcode::Stl || opcode == Opcode::Ldl;
    if ((!isLocal && opcode != Opcode::Sts && opcode != Opcode::Lds) || !instruction.accessBytes())
      code.hasUnknownSpill = true;
    else
      addAccess(instruction, isLocal ? Access::Kind::Spill : Access::Kind::SharedSpill);
  }

  void addAccess(const Instruction &instruction, Access::Kind kind) {
    bool isStore = instruction.opcode() == Opcode::Stl || instruction.opcode() == Opcode::Sts;
    code.accesses.push_back({offset, kind, isStore, instruction.accessBytes()});
  }

  void read(const Instruction &instruction) {
    using enum Opcode;
    switch (Opcode opcode = instruction.opcode()) {
    case Stl:
    case Ldl:
      // A helper has no arrays.
      return addAccess(instruction, marksSpills(text)     ? Access::Kind::Array
                                    : function.isHelper() ? Access::Kind::Spill
                                                          : Access::Kind::Unmarked);
    case Iadd3:
    case Iadd:
    case Viadd:
    case Imad:
    case Lea:
    case Lop3:
      // Code that ptxas did not write may use the stack pointer's register for anything.
      code.usesAlloca |= movesStackByVariable(instruction) && text.release;
      return;
    case CallRelative:
      return readCall(instruction);
    case CallAbsolute:
      return code.farCalls.push_back(offset);
    case SetMaxRegisters:
      return code.registerLimits.push_back(instruction.immediate());
    case Hmma:
    case Imma:
    case Bmma:
    case Dmma:
    case Qmma:
    case Omma:
      code.mma = std::max(code.mma, Mma::Warp);
      return;
    case TensorMemoryMma:
      code.mma = Mma::TensorMemory;
      return;
    case Hgmma:
    case Igmma:
    case Bgmma:
    case Qgmma:
      code.mma = Mma::Warpgroup;
      overlapsWgmma |= isWgmmaInFlight;
      isWgmmaInFlight = true;
      ++wgmmaCount;
      return;
    case Warpgroup:
      isWgmmaInFlight &= !instruction.waitsForAllWgmma();
      return;
    default:
      code.hasEffect |=
          opcode >= FirstMemory && opcode <= LastMemory && opcode != Ldc && opcode != Ldcu;
    }
  }

  void readCall(const Instruction &instruction) {
    if (!instruction.hasImmediate())
      return code.calls.push_back({offset});
    auto local = std::span(cubin.functions).first(text.endFunction).subspan(text.firstFunction);
    int64_t target = instruction.target(cubin.architecture);
    // ptxas also uses this instruction as a long branch, and then no function starts there.
    auto callee = std::ranges::lower_bound(local, target, {}, &Function::begin);
    if (callee != local.end() && callee->begin == target)
      code.calls.push_back({offset, &*callee - cubin.functions.data()});
  }

  const Cubin &cubin;
  const Function &function;
  const Text &text;
  FunctionCode &code;
  uint32_t offset = 0;
  int wgmmaCount = 0;
  bool isWgmmaInFlight = false, overlapsWgmma = false;
};

} // namespace

FunctionCode::FunctionCode(const Cubin &cubin, const Function &function) {
  const Text &text = cubin.texts[function.text];
  hash = llvm::xxh3_64bits(text.code.substr(function.begin, function.end - function.begin)) +
         (function.begin == 0 ? llvm::xxh3_64bits(text.constants) : 0);
  if (isEncodingKnown(cubin.architecture))
    Scanner(cubin, function, *this).run();
}

} // namespace warpsmith::binary
