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

/// Whether a write to the stack pointer moves it by an amount that only a run knows. A
/// frame subtracts a constant, aligns the pointer in place, and restores it with a move.
static bool movesStackByVariable(const Instruction &instruction) {
  if (instruction.opcode() == Opcode::Imad &&
      instruction.firstSource() == Instruction::zeroRegister)
    return false;
  bool addsRegister = instruction.opcode() == Opcode::Imad &&
                      instruction.thirdSource() != Instruction::zeroRegister;
  return !instruction.hasImmediate() || addsRegister ||
         instruction.firstSource() != Instruction::stackPointer;
}

/// What the scan makes of an opcode. Most instructions only add a bit to a mask, with no branch.
enum Trait : uint8_t {
  NeedsReading = 1,
  IsIntegerSum = 2,
  TouchesMemory = 4,
  IsWarpMma = 8,
  IsTensorMemoryMma = 16,
};

static constexpr auto traitsOfOpcodes = [] {
  using enum Opcode;
  std::array<uint8_t, 512> traits{};
  auto set = [&](std::initializer_list<Opcode> opcodes, uint8_t trait) {
    for (Opcode opcode : opcodes)
      traits[size_t(opcode)] = trait;
  };
  std::fill(&traits[size_t(FirstMemory)], &traits[size_t(LastMemory) + 1], TouchesMemory);
  set({Ldc, Ldcu}, 0);
  // Under -G, these precede every exit.
  set({Membar, Errbar}, 0);
  set({Stl, Ldl, CallRelative, CallAbsolute, SetMaxRegisters, Warpgroup}, NeedsReading);
  set({Hgmma, Igmma, Bgmma, Qgmma}, NeedsReading);
  set({Iadd3, Iadd, Viadd, Imad, Lea, Lop3}, IsIntegerSum);
  set({Hmma, Imma, Bmma, Dmma, Qmma, Omma}, IsWarpMma);
  set({TensorMemoryMma}, IsTensorMemoryMma);
  return traits;
}();

namespace {

class Scanner {
public:
  Scanner(const Cubin &cubin, const Function &function, FunctionCode &code)
      : cubin(cubin), function(function), text(cubin.texts[function.text]), code(code) {}

  void run() {
    auto site = std::ranges::lower_bound(text.spillSites, function.begin);
    uint8_t seen = 0;
    for (uint32_t at = function.begin; function.end - at >= Instruction::size;
         at += Instruction::size) {
      Instruction instruction(text.code, at);
      uint8_t traits = traitsOfOpcodes[size_t(instruction.opcode())];
      bool writesStackPointer = instruction.destination() == Instruction::stackPointer;
      if (site != text.spillSites.end() && *site == at) {
        readSpill(instruction);
        site = std::upper_bound(site, text.spillSites.end(), at);
      } else if (traits & (NeedsReading | writesStackPointer * IsIntegerSum)) {
        read(instruction);
      } else {
        seen |= traits;
      }
    }
    code.hasEffect = seen & TouchesMemory;
    code.mma = seen & IsTensorMemoryMma ? Mma::TensorMemory
               : wgmmaCount > 0         ? Mma::Warpgroup
               : seen & IsWarpMma       ? Mma::Warp
                                        : Mma::None;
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
    code.accesses.push_back({instruction.offset, kind, isStore, instruction.accessBytes()});
  }

  void read(const Instruction &instruction) {
    using enum Opcode;
    switch (instruction.opcode()) {
    case Stl:
    case Ldl:
      // A helper has no arrays.
      return addAccess(instruction, marksSpills(text)     ? Access::Kind::Array
                                    : function.isHelper() ? Access::Kind::Spill
                                                          : Access::Kind::Unmarked);
    case CallRelative:
      return readCall(instruction);
    case CallAbsolute:
      return code.farCalls.push_back(instruction.offset);
    case SetMaxRegisters:
      return code.registerLimits.push_back(instruction.immediate());
    case Hgmma:
    case Igmma:
    case Bgmma:
    case Qgmma:
      overlapsWgmma |= isWgmmaInFlight;
      isWgmmaInFlight = true;
      ++wgmmaCount;
      return;
    case Warpgroup:
      isWgmmaInFlight &= !instruction.waitsForAllWgmma();
      return;
    default:
      // Code that ptxas did not write may use the stack pointer's register for anything.
      code.usesAlloca |= text.release && movesStackByVariable(instruction);
    }
  }

  void readCall(const Instruction &instruction) {
    if (!instruction.hasImmediate())
      return code.calls.push_back({instruction.offset});
    auto local = std::span(cubin.functions).first(text.endFunction).subspan(text.firstFunction);
    int64_t target = instruction.target(cubin.architecture);
    // ptxas also uses this instruction as a long branch, and then no function starts there.
    auto callee = std::ranges::lower_bound(local, target, {}, &Function::begin);
    if (callee != local.end() && callee->begin == target)
      code.calls.push_back({instruction.offset, &*callee - cubin.functions.data()});
  }

  const Cubin &cubin;
  const Function &function;
  const Text &text;
  FunctionCode &code;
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
