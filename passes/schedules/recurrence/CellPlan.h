// How the blocks and threads of a recurrence with a product divide each step.
//
// A cluster has some samples, and each of its blocks some *units*, which are columns of the states.
// A thread multiplies one *part* of a state's row by the weights of a few units. The block then
// adds up the parts, and runs the body with one thread for each sample and unit.

#pragma once

#include "passes/schedules/KernelBuilder.h"

namespace warpsmith::schedules {

struct CellPlan {
  /// The elements in one access of shared memory.
  static constexpr int vector = 4;

  int width, gates;
  int cluster, parts, unitsPerThread;
  /// Each team of threads has all of the block's weights, and samples of its own.
  int teams, samplesPerTeam;
  /// Whether the weights are loaded again in each step, and not kept in registers.
  bool streams;

  /// The length of a part.
  int depth() const { return llvm::alignTo(llvm::divideCeil(width, parts), vector); }
  /// Of a block. Those beyond the width hold zeros.
  int units() const { return llvm::alignTo(llvm::divideCeil(depth() * parts, cluster), vector); }
  int samples() const { return teams * samplesPerTeam; }
  int sumsPerThread() const { return unitsPerThread * gates; }
  int multiplyingThreads() const { return teams * parts * units() / unitsPerThread; }
  int warps() const { return llvm::divideCeil(multiplyingThreads(), tile::warpSize); }
  int points() const { return samples() * units(); }
  int pointsPerThread() const { return llvm::divideCeil(points(), warps() * tile::warpSize); }
  /// So many parts take turns along a row, in neighbouring lanes, so that their loads coalesce.
  int interleavedParts() const { return std::min(parts, streams ? 8 : 4); }

  // The shared arrays, in elements. The padding spreads neighbouring lanes over the banks.
  int statePitch() const { return units() + vector; }
  int partPitch() const { return llvm::alignTo(units() * gates, 4 * vector) + 2 * vector; }
  int stateElements() const { return samples() * statePitch(); }
  int partElements() const { return samples() * parts * partPitch(); }
};

void buildCell(KernelBuilder &kernel, graph::RecurrenceOp op, const CellPlan &plan,
               int blocksPerSm);

} // namespace warpsmith::schedules
