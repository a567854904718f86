// One instruction as the trace sees it, and what the trace does when a warp reaches it.

#pragma once

#include "compiler/retarget/trace/BlockTrace.h"
#include "simulator/decode/Decoder.h"

namespace warpsmith::retarget {

/// A source or a result.
struct Operand {
  /// `Special` is a special register or the address of a variable.
  enum class Kind { Literal, Register, Special, Sink } kind;
  int halves = 0;
  bool isPredicate = false, isNegated = false;
  sim::Slot slot = 0;
  /// Its place in `WarpTags::registers`.
  uint32_t tags = 0;
  uint64_t literal = 0;
  /// Whether it is a special register that may differ between blocks.
  bool isBlockIndex = false;

  /// As `readBits` takes them.
  int halvesOfBits() const { return isPredicate ? 0 : halves; }
};

using Operands = llvm::SmallVector<Operand, 4>;

/// One lane of a register with that many halves. A predicate has none.
inline uint64_t readBits(const sim::Warp &warp, sim::Slot slot, int halves, int lane) {
  if (halves == 0)
    return warp.get<bool>(slot, lane);
  if (halves == Value::mostHalves)
    return warp.get<uint64_t>(slot, lane);
  return warp.get<uint32_t>(slot, lane) & (halves == 1 ? 0xFFFF : ~0u);
}

inline void writeBits(sim::Warp &warp, sim::Slot slot, int halves, int lane, uint64_t bits) {
  if (halves == 0)
    warp.set<bool>(slot, lane, bits & 1);
  else if (halves == Value::mostHalves)
    warp.set<uint64_t>(slot, lane, bits);
  else
    warp.set<uint32_t>(slot, lane, bits);
}

/// One warp at one instruction.
struct Execution {
  explicit Execution(sim::Warp &warp)
      : warp(warp), block(*BlockTrace::current), terms(block.terms), tags(block.warps[warp.index]) {
  }

  sim::Mask dataLanes(const Operand &operand) const {
    return operand.kind == Operand::Kind::Register ? tags.registers[operand.tags].dataLanes : 0;
  }
  sim::Mask varyingLanes(const Operand &operand) const {
    if (operand.kind == Operand::Kind::Register)
      return tags.registers[operand.tags].varyingLanes;
    return operand.isBlockIndex ? sim::allLanes : 0;
  }
  Value read(const Operand &operand, int lane) const;
  /// Refuses if `operand` holds data in one of `lanes`. `role` is what it is to the instruction.
  void requirePlain(const Operand &operand, sim::Mask lanes, std::string_view role) const;

  sim::Warp &warp;
  BlockTrace &block;
  Terms &terms;
  WarpTags &tags;
};

/// What the trace does for an instruction. `prepare` runs before the simulator's steps, and leaves
/// the results that hold data in `WarpTags::pending`, from where they are written afterwards.
struct Plan {
  Operands results;
  std::function<void(Execution &, sim::Mask lanes)> prepare;
  /// Whether only the results' tags are pending, as the simulator moves their bits.
  bool onlyMovesTags = false;
  /// Whether it computes registers from registers. Only then may data decide if it runs.
  bool isPure = false;
  /// Of a pure instruction: whether its results can be known where a source holds data.
  bool hasRule = false;
  /// Whether `prepare` notes the sources on the tape itself.
  bool notesSources = false;
};

/// Numbers the registers of a kernel for `WarpTags::registers`.
struct TracingBuilder : sim::KernelBuilder {
  using KernelBuilder::KernelBuilder;

  Operand describeRegister(const sim::ptx::Operand &operand);

  std::map<sim::Slot, uint32_t> tagsOfSlot;
};

/// Asked only after the simulator has decoded the instruction, which is then well formed.
class Site {
public:
  explicit Site(sim::Decoder &decoder);

  bool has(std::string_view modifier) const { return std::ranges::count(modifiers, modifier); }
  /// Whether it has no modifiers but types and these.
  bool hasOnly(sim::Decoder::Names allowed) const;
  sim::Space space() const;

  /// The members of a list, or the operand alone.
  Operands operands(size_t index) const;
  /// Those of all operands from `first` on.
  Operands operandsFrom(size_t first) const;
  /// The register or variable between the brackets.
  Operand addressBase(size_t index) const;

  sim::Decoder &decoder;
  std::string_view name;
  std::vector<std::string_view> modifiers;
  std::vector<sim::Type> types;

private:
  Operand describe(const sim::ptx::Operand &operand) const;
};

/// f16, bf16 and f32, and pairs of the first two, by their element.
std::optional<ElementType> floatTypeOf(sim::Type type);

} // namespace warpsmith::retarget
