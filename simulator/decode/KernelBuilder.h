// Turns one kernel of a parsed module into instructions: lays out its variables, gives registers
// and constants their slots, and inlines the functions it calls.

#pragma once

#include "arch-tables/Target.h"
#include "simulator/machine/Kernel.h"

#include <map>

namespace warpsmith::sim {

/// What a slot holds.
enum class Width { Predicate, Word, DoubleWord };

inline Width widthOf(Type type) {
  if (type == Type::Pred)
    return Width::Predicate;
  return bitsOf(type) == 64 ? Width::DoubleWord : Width::Word;
}

struct Placement {
  Space space;
  uint64_t address;
};

class Decoder;
using Family = void (*)(Decoder &);

/// What opcodes and special registers mean. instructions/Families.h has PTX's.
struct InstructionSet {
  Family (*findFamily)(std::string_view name);
  Slot (*readSpecialRegister)(Decoder &, std::string_view name, Type type);
};

class KernelBuilder {
public:
  /// `placements` has the module's global and constant variables, by index.
  KernelBuilder(const ptx::Module &module, const Target &target, InstructionSet instructions,
                std::map<unsigned, Placement> placements);

  /// Faults at the first statement that the simulator does not know or the target lacks.
  Kernel build(const ptx::Function &entry) &&;

  Slot constant(uint64_t bits, Width width);
  /// A slot that is free again after this statement.
  Slot temporary(Width width);
  /// `overwrites` says that this use replaces the register's value in every lane that gets here.
  Slot slotOf(unsigned reg, bool overwrites);
  /// The flag of the extended-precision instructions, as a word.
  Slot carry() const { return carrySlot; }
  /// The register's number among those that a wgmma's result can reach.
  std::optional<unsigned> accumulatorIndex(unsigned reg) const;
  const Placement &placementOf(unsigned variable) const;

  /// Points the last instruction, a branch, at `statement` of the current function.
  void setBranchTarget(unsigned statement);
  const ptx::Function &currentFunction() const { return *frames.back().function; }
  unsigned nextStatement() const { return frames.back().statement + 1; }
  bool isInsideCall() const { return frames.size() > 1; }
  void inlineCall(const ptx::Function &callee, std::span<const ptx::Operand> results,
                  std::span<const ptx::Operand> arguments);

  const ptx::Module &module;
  const Target &target;
  const InstructionSet instructions;
  Kernel kernel;

private:
  using SlotOfWidth = std::pair<Slot, Width>;
  struct Frame {
    const ptx::Function *function;
    unsigned statement = 0;
    /// The first instruction of each statement so far.
    std::vector<uint32_t> starts;
    std::vector<uint32_t> branches;
    /// By statement: the slots that are free after it.
    std::multimap<unsigned, SlotOfWidth> expiring;
  };

  void findReachable(const ptx::Function &function, std::set<const ptx::Function *> &found) const;
  void placeVariables(const ptx::Function &entry, const std::set<unsigned> &used);
  void findAccumulators(const ptx::Function &function);
  void decodeFunction(const ptx::Function &function);
  Slot newSlot(Width width);
  Slot recycledSlot(Width width, unsigned lastUse);

  std::map<unsigned, Placement> placements;
  std::vector<Frame> frames;
  std::vector<std::optional<Slot>> registerSlots;
  std::map<unsigned, unsigned> accumulators;
  std::map<std::pair<uint64_t, Width>, Slot> constants;
  std::map<Width, std::vector<Slot>> freeSlots;
  Slot carrySlot;
};

} // namespace warpsmith::sim
