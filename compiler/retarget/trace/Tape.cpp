#include "compiler/retarget/trace/Tape.h"

#include "compiler/retarget/trace/Site.h"
#include "simulator/machine/Block.h"

#include <cstring>
#include <utility>

namespace warpsmith::retarget {

using sim::Mask;

/// A block with a longer tape has no twins.
static constexpr size_t mostEntries = 1 << 23;

uint64_t Tape::Entry::read(const sim::Warp &warp) const {
  return readBits(warp, slot, halves, lane);
}

void Tape::Entry::write(sim::Warp &warp, uint64_t value) const {
  writeBits(warp, slot, halves, lane, value);
}

std::span<std::byte> Tape::Entry::local(sim::Warp &warp) const {
  return warp.local.subspan(lane * warp.block.launch.kernel.localBytes + place, 2 * halves);
}

Tape::Tape(llvm::ArrayRef<int64_t> sizes) {
  for (int64_t size : sizes)
    leeways.push_back({size});
}

void Tape::add(const Entry &entry) {
  isIncomplete |= entries.size() == mostEntries;
  if (!isIncomplete)
    entries.push_back(entry);
}

void Tape::addLanes(Entry::Kind kind, const Execution &e, const Operand &operand, Mask lanes,
                    uint32_t place) {
  for (; lanes; lanes &= lanes - 1) {
    Entry entry{.kind = kind,
                .warp = static_cast<uint8_t>(e.warp.index),
                .lane = static_cast<uint8_t>(std::countr_zero(lanes)),
                .halves = static_cast<uint8_t>(operand.halvesOfBits()),
                .slot = operand.slot,
                .place = place};
    entry.bits = entry.read(e.warp);
    add(entry);
  }
}

void Tape::compute(const Execution &e, llvm::ArrayRef<Operand> inputs, StepRange steps,
                   Mask active) {
  // A replay skips all other instructions, so it is given what those have computed.
  for (const Operand &input : inputs)
    if (input.kind == Operand::Kind::Register)
      addLanes(Entry::Kind::Set, e, input, active & ~e.varyingLanes(input));
  add({.kind = Entry::Kind::Run,
       .warp = static_cast<uint8_t>(e.warp.index),
       .bits = active,
       .steps = steps});
}

void Tape::expect(const Execution &e, const Operand &operand, Mask lanes) {
  isIncomplete |= operand.isBlockIndex && lanes;
  addLanes(Entry::Kind::Expect, e, operand, lanes & e.varyingLanes(operand));
}

void Tape::spill(const Execution &e, const Operand &value, int lane, uint32_t offset) {
  addLanes(Entry::Kind::Spill, e, value, Mask{1} << lane, offset);
}

void Tape::reload(const Execution &e, const Operand &value, int lane, uint32_t offset) {
  addLanes(Entry::Kind::Reload, e, value, Mask{1} << lane, offset);
}

void Tape::access(const Execution &e, const Operand &base, int lane, const GlobalAccess &access) {
  Leeway &leeway = leeways[access.tensor];
  leeway.least = std::max(leeway.least, -access.offset);
  leeway.most = std::min(leeway.most, leeway.size - access.offset - access.bytes);
  leeway.alignment = std::max(leeway.alignment, access.alignment);
  isIncomplete |= base.isBlockIndex;
  if (Mask varying = Mask{1} << lane & e.varyingLanes(base))
    addLanes(Entry::Kind::Move, e, base, varying, access.tensor);
  else
    leeway.least = leeway.most = 0;
}

static void run(sim::Warp &warp, StepRange steps, Mask active) {
  for (uint32_t step = steps.first; step < steps.end; ++step) {
    const sim::Instruction &instruction = warp.block.launch.kernel.code[step];
    if (Mask lanes = active & (*warp.row(instruction.guard) ^ instruction.guardFlip))
      instruction.run(warp, instruction, lanes);
  }
}

std::optional<std::vector<int64_t>> Tape::replay(sim::Cluster &block) const try {
  if (isIncomplete)
    return std::nullopt;
  std::vector<std::optional<int64_t>> moves(leeways.size());
  for (const Entry &entry : entries) {
    sim::Warp &warp = *block.warps[entry.warp];
    uint64_t bits = 0;
    switch (entry.kind) {
    case Entry::Kind::Set:
      entry.write(warp, entry.bits);
      break;
    case Entry::Kind::Run:
      run(warp, entry.steps, entry.bits);
      break;
    case Entry::Kind::Spill:
      bits = entry.read(warp);
      std::memcpy(entry.local(warp).data(), &bits, entry.local(warp).size());
      break;
    case Entry::Kind::Reload:
      std::memcpy(&bits, entry.local(warp).data(), entry.local(warp).size());
      entry.write(warp, bits);
      break;
    case Entry::Kind::Expect:
      if (entry.read(warp) != entry.bits)
        return std::nullopt;
      break;
    case Entry::Kind::Move:
      auto move = static_cast<int64_t>(entry.read(warp) - entry.bits);
      if (std::exchange(moves[entry.place], move).value_or(move) != move)
        return std::nullopt;
    }
  }
  std::vector<int64_t> distances;
  for (auto [move, leeway] : llvm::zip_equal(moves, leeways)) {
    int64_t distance = distances.emplace_back(move.value_or(0));
    if (distance < leeway.least || distance > leeway.most || distance % leeway.alignment != 0)
      return std::nullopt;
  }
  return distances;
} catch (const sim::Fault &) {
  // The block's own trace reports it.
  return std::nullopt;
}

} // namespace warpsmith::retarget
