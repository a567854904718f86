// Shows that a block would be traced just as another was, without tracing it.
//
// A trace depends on its block only through the integers that derive from the block's index. The
// tape has the instructions that compute those, and each place where the rest of the trace uses
// one. Another block is a *twin* if a replay gives the same bits in all those places, except that
// the addresses within each tensor may all move by one distance.

#pragma once

#include "simulator/machine/Cluster.h"

#include "llvm/ADT/ArrayRef.h"

namespace warpsmith::retarget {

struct Execution;
struct Operand;

/// The simulator's steps for one instruction.
struct StepRange {
  uint32_t first = 0, end = 0;
};

class Tape {
public:
  /// `sizes` are those of the tensors, in bytes.
  explicit Tape(llvm::ArrayRef<int64_t> sizes);

  /// Notes an instruction that computes registers from `inputs`, none of which holds data.
  void compute(const Execution &e, llvm::ArrayRef<Operand> inputs, StepRange steps,
               sim::Mask active);
  /// Notes that the trace relies on the bits of `operand`.
  void expect(const Execution &e, const Operand &operand, sim::Mask lanes = sim::allLanes);

  /// Notes that `lane` stores `value` at an offset in its local memory, or loads it from there.
  void spill(const Execution &e, const Operand &value, int lane, uint32_t offset);
  void reload(const Execution &e, const Operand &value, int lane, uint32_t offset);
  /// The block gets no twins.
  void giveUp() { isIncomplete = true; }

  struct GlobalAccess {
    uint32_t tensor;
    int64_t offset, bytes, alignment;
  };
  /// Notes that `lane` reaches a tensor through `base`.
  void access(const Execution &e, const Operand &base, int lane, const GlobalAccess &access);

  /// How many bytes further on `block` reaches each tensor. Nothing if it is no twin.
  std::optional<std::vector<int64_t>> replay(sim::Cluster &block) const;
  size_t bytes() const { return entries.size() * sizeof(Entry); }

private:
  struct Entry {
    enum class Kind : uint8_t { Set, Run, Expect, Move, Spill, Reload };

    uint64_t read(const sim::Warp &warp) const;
    void write(sim::Warp &warp, uint64_t value) const;
    std::span<std::byte> local(sim::Warp &warp) const;

    Kind kind;
    uint8_t warp, lane = 0;
    /// Of the register, in halves. Zero for a predicate.
    uint8_t halves = 0;
    sim::Slot slot = 0;
    /// What the register held, or the lanes in which `steps` run.
    uint64_t bits = 0;
    StepRange steps;
    /// The number of a tensor, or an offset in local memory.
    uint32_t place = 0;
  };
  /// The distances by which the accesses to a tensor could move.
  struct Leeway {
    int64_t size, least = INT64_MIN, most = INT64_MAX, alignment = 1;
  };

  void add(const Entry &entry);
  void addLanes(Entry::Kind kind, const Execution &e, const Operand &operand, sim::Mask lanes,
                uint32_t place = 0);

  std::vector<Entry> entries;
  std::vector<Leeway> leeways;
  /// Whether the trace used the block's index in a way that the tape does not have.
  bool isIncomplete = false;
};

} // namespace warpsmith::retarget
