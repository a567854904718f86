#include "simulator/decode/KernelBuilder.h"

#include "simulator/Fault.h"
#include "simulator/decode/Decoder.h"

namespace warpsmith::sim {

using Kind = ptx::Operand::Kind;

static constexpr uint32_t maxSpaceBytes = 512 * 1024;

/// Appends `variable` to a space that ends at `end`, and returns its offset.
static uint32_t append(uint32_t &end, const ptx::Variable &variable) {
  uint64_t offset = variable.offsetAfter(end);
  if (offset + variable.size > maxSpaceBytes)
    fault(CUDA_ERROR_INVALID_PTX, "variable {} does not fit in its state space", variable.name);
  end = offset + variable.size;
  return offset;
}

KernelBuilder::KernelBuilder(const ptx::Module &module, const Target &target,
                             InstructionSet instructions, std::map<unsigned, Placement> placements)
    : module(module), target(target), instructions(instructions), placements(std::move(placements)),
      registerSlots(module.registers.size()) {
  // Slot 0 is the guard of every instruction that has none.
  constant(1, Width::Predicate);
  carrySlot = newSlot(Width::Word);
}

Kernel KernelBuilder::build(const ptx::Function &entry) && {
  kernel.name = entry.name;
  kernel.bounds = entry.bounds;
  std::set<const ptx::Function *> functions;
  findReachable(entry, functions);
  std::set<unsigned> used;
  for (const ptx::Function *function : functions) {
    used.insert(function->usedVariables.begin(), function->usedVariables.end());
    findAccumulators(*function);
  }
  kernel.accumulatorCount = accumulators.size();
  placeVariables(entry, used);
  decodeFunction(entry);
  // A spare slot, which keeps even an ill-typed instruction such as add.pred inside the registers.
  newSlot(Width::DoubleWord);

  static const ptx::Statement end{.text = "}"};
  kernel.code.push_back(
      {.run = [](Warp &warp, const Instruction &, Mask lanes) { warp.exit(lanes); },
       .statement = entry.statements.empty() ? &end : &entry.statements.back()});
  return std::move(kernel);
}

void KernelBuilder::findReachable(const ptx::Function &function,
                                  std::set<const ptx::Function *> &found) const {
  if (!found.insert(&function).second)
    return;
  for (const ptx::Statement &statement : function.statements)
    if (statement.opcode.starts_with("call"))
      for (const ptx::Operand &operand : statement.operands)
        if (const ptx::Function *callee = module.findFunction(operand.name))
          findReachable(*callee, found);
}

void KernelBuilder::placeVariables(const ptx::Function &entry, const std::set<unsigned> &used) {
  for (unsigned index : entry.parameters) {
    uint32_t offset = append(kernel.parameterBytes, module.variables[index]);
    kernel.parameters.push_back({offset, kernel.parameterBytes - offset});
    placements[index] = {Space::Param, offset};
  }

  uint32_t sharedEnd = SharedMemory::firstOffset;
  ptx::Variable dynamicShared{.name = "dynamic shared memory"};
  for (unsigned index : used) {
    const ptx::Variable &variable = module.variables[index];
    if (variable.space == Space::Shared && variable.isExtern)
      dynamicShared.alignment =
          std::max({dynamicShared.alignment, variable.alignment, uint64_t{16}});
    else if (variable.space == Space::Shared)
      placements[index] = {Space::Shared, append(sharedEnd, variable)};
    else if (!placements.contains(index)) // The parameters of calls are local memory too.
      placements[index] = {Space::Local, append(kernel.localBytes, variable)};
  }
  kernel.staticSharedBytes = sharedEnd - SharedMemory::firstOffset;
  kernel.dynamicSharedOffset = append(sharedEnd, dynamicShared);
  for (unsigned index : used)
    placements.try_emplace(index, Space::Shared, kernel.dynamicSharedOffset);
}

/// Finds the registers that can hold a wgmma's pending result. A `mov` propagates that state, since
/// compilers copy such registers and ptxas removes the copies. Any other use is checked.
void KernelBuilder::findAccumulators(const ptx::Function &function) {
  size_t known = 0;
  auto add = [&](const ptx::Operand &operand) {
    if (operand.kind == Kind::Register)
      accumulators.try_emplace(operand.index, accumulators.size());
  };
  do {
    known = accumulators.size();
    for (const auto &[opcode, guard, operands, text, line] : function.statements) {
      if (opcode.starts_with("wgmma.mma_async") && !operands.empty())
        std::ranges::for_each(operands[0].elements, add);
      else if (opcode.starts_with("mov.") && operands.size() == 2 &&
               operands[1].kind == Kind::Register && accumulators.contains(operands[1].index))
        add(operands[0]);
    }
  } while (known != accumulators.size());
}

void KernelBuilder::decodeFunction(const ptx::Function &function) {
  frames.push_back({.function = &function});
  for (const ptx::Statement &statement : function.statements) {
    frames.back().starts.push_back(kernel.code.size());
    Decoder(*this, statement).decode();

    Frame &frame = frames.back();
    for (auto [it, end] = frame.expiring.equal_range(frame.statement); it != end; ++it)
      freeSlots[it->second.second].push_back(it->second.first);
    frame.expiring.erase(frame.statement++);
  }
  Frame &frame = frames.back();
  frame.starts.push_back(kernel.code.size());
  for (uint32_t branch : frame.branches)
    kernel.code[branch].result = frame.starts[kernel.code[branch].result];
  frames.pop_back();
}

void KernelBuilder::setBranchTarget(unsigned statement) {
  kernel.code.back().result = statement;
  frames.back().branches.push_back(kernel.code.size() - 1);
}

void KernelBuilder::inlineCall(const ptx::Function &callee, std::span<const ptx::Operand> results,
                               std::span<const ptx::Operand> arguments) {
  auto bind = [&](const std::vector<unsigned> &formals, std::span<const ptx::Operand> actuals) {
    if (!std::ranges::equal(formals, actuals, [](unsigned, const ptx::Operand &actual) {
          return actual.kind == Kind::Variable;
        }))
      fault(CUDA_ERROR_INVALID_PTX, "a call must pass a .param variable for each parameter of {}",
            callee.name);
    for (size_t i = 0; i < formals.size(); ++i)
      placements[formals[i]] = placementOf(actuals[i].index);
  };
  if (std::ranges::count(frames, &callee, &Frame::function))
    fault(CUDA_ERROR_INVALID_PTX, "{} is recursive, which the simulator cannot run", callee.name);
  bind(callee.results, results);
  bind(callee.parameters, arguments);

  // Give each inlined call its own registers, since an earlier call's slots may have been reused.
  std::vector<std::optional<Slot>> callerSlots = registerSlots;
  decodeFunction(callee);
  registerSlots = std::move(callerSlots);
}

Slot KernelBuilder::newSlot(Width width) {
  Slot slot = kernel.initialRegisters.size();
  // Predicates are padded so that rows stay aligned for the host's vectors.
  size_t words = width == Width::Predicate ? 4 : width == Width::Word ? warpSize : 2 * warpSize;
  kernel.initialRegisters.resize(slot + words, poisonWord);
  return slot;
}

Slot KernelBuilder::recycledSlot(Width width, unsigned lastUse) {
  std::vector<Slot> &free = freeSlots[width];
  if (free.empty())
    free.push_back(newSlot(width));
  Slot slot = free.back();
  free.pop_back();
  frames.back().expiring.emplace(lastUse, SlotOfWidth{slot, width});
  return slot;
}

Slot KernelBuilder::temporary(Width width) { return recycledSlot(width, frames.back().statement); }

Slot KernelBuilder::slotOf(unsigned reg, bool overwrites) {
  if (!registerSlots[reg]) {
    const ptx::Register &info = module.registers[reg];
    Width width = widthOf(info.type);
    registerSlots[reg] =
        overwrites && info.isShortLived ? recycledSlot(width, info.lastUse) : newSlot(width);
  }
  return *registerSlots[reg];
}

Slot KernelBuilder::constant(uint64_t bits, Width width) {
  auto [entry, isNew] = constants.try_emplace({bits, width});
  if (isNew) {
    entry->second = newSlot(width);
    std::vector<uint32_t> &words = kernel.initialRegisters;
    if (width == Width::Predicate)
      bits = bits ? allLanes : 0;
    for (size_t i = entry->second; i < words.size(); ++i)
      words[i] = width == Width::DoubleWord && i % 2 ? bits >> 32 : bits;
  }
  return entry->second;
}

std::optional<unsigned> KernelBuilder::accumulatorIndex(unsigned reg) const {
  auto found = accumulators.find(reg);
  return found == accumulators.end() ? std::nullopt : std::optional(found->second);
}

const Placement &KernelBuilder::placementOf(unsigned variable) const {
  return placements.at(variable);
}

} // namespace warpsmith::sim
