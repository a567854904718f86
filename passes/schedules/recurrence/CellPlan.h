// How the blocks and threads of a recurrence with a product divide each step.
//
// A cluster has some samples, and each of its blocks some *units*, which are columns of the states.
// A thread multiplies one *part* of a state's row by the weights of a few units. The block then
// adds up the parts, and runs the body with one thread for each sample and unit.

#pragma once

#include "passes/schedules/KernelBuilder.h"

namespace warpsmith::schedules {

struct CellPlan {
  enum class Method : uint8_t {
    /// Multiply-adds, with the weights in registers.
    Kept,
    /// The same, but the weights are loaded again in each step.
    Streamed,
    /// mma.sync, with 16-bit weights in registers as its left operand. There is one part and one
    /// team, and a warp takes `unitsPerThread` times the instruction's rows.
    Mma
  };
  /// The rows and the depth of that instruction, and its columns.
  static constexpr int mmaSize = 16, mmaSamples = 8;

  int width, gates;
  Method method;
  int cluster, parts, unitsPerThread;
  /// Each team of threads has all of the block's weights, and samples of its own.
  int teams, samplesPerTeam;
  /// For mma.sync: so many weights of each row find no registers, and stay in shared memory.
  int sharedDepth = 0;

  bool streams() const { return method == Method::Streamed; }
  bool usesMma() const { return method == Method::Mma; }
  /// The elements of a state in one access of shared memory.
  int vector() const { return usesMma() ? 8 : 4; }
  /// The length of a part.
  int depth() const {
    return llvm::alignTo(llvm::divideCeil(width, parts), usesMma() ? mmaSize : vector());
  }
  /// Of a block. Those beyond the width hold zeros.
  int units() const { return llvm::alignTo(llvm::divideCeil(depth() * parts, cluster), vector()); }
  int samples() const { return teams * samplesPerTeam; }
  int sumsPerThread() const { return unitsPerThread * gates; }
  int multiplyingThreads() const { return teams * parts * units() / unitsPerThread; }
  int warps() const {
    return usesMma() ? llvm::divideCeil(units() * gates, mmaSize * unitsPerThread)
                     : llvm::divideCeil(multiplyingThreads(), tile::warpSize);
  }
  int mmaRows() const { return warps() * unitsPerThread * mmaSize; }
  int points() const { return samples() * units(); }
  int pointsPerThread() const { return llvm::divideCeil(points(), warps() * tile::warpSize); }
  /// So many parts take turns along a row, in neighbouring lanes, so that their loads coalesce.
  int interleavedParts() const { return std::min(parts, streams() ? 8 : 4); }

  // The shared arrays, in elements. The padding spreads neighbouring lanes over the banks.
  int statePitch() const { return units() + vector(); }
  int partPitch() const { return llvm::alignTo(units() * gates, 16) + (usesMma() ? 4 : 8); }
  int stateElements() const { return samples() * statePitch(); }
  int partElements() const { return samples() * parts * partPitch(); }
  /// Of the whole rows of the state, which a cluster's blocks collect before they multiply. A load
  /// from another block is not broadcast, so it takes as long for each lane that repeats it.
  int rowPitch() const { return parts * depth() + vector(); }
  int collectedElements() const { return cluster > 1 ? samples() * rowPitch() : 0; }
  int weightPitch() const { return sharedDepth + vector(); }
  int weightElements() const { return sharedDepth ? mmaRows() * weightPitch() : 0; }
  int sharedBytes() const {
    return (2 * stateElements() + collectedElements() + weightElements()) * 16 / vector() +
           partElements() * 4;
  }
};

/// The shared arrays of a block, and its place in the weights.
struct CellBlock {
  KernelBuilder &kernel;
  const CellPlan &plan;
  Memory weights;
  Dim matrix, firstUnit;
  /// Two copies of its units of the multiplied state, its collected rows if it is in a cluster,
  /// and the parts of the sums.
  mlir::Value state, rows, parts;

  /// A fragment of weights, as they are stored. Those beyond the width are zeros.
  mlir::Value loadWeights(const tile::Layout &layout, int vector, const Dim &unit, const Dim &gate,
                          const Dim &k) const;
  /// Elements of a sample's row of the state.
  mlir::Value loadState(const tile::Layout &layout, const Dim &copy, const Dim &sample,
                        const Dim &k) const;
};

/// Fills in the block's parts, from that copy of the state.
using CellProduct = std::function<void(const Dim &copy)>;

/// Each first loads the weights that it keeps.
CellProduct prepareMultiplyAdds(const CellBlock &block);
CellProduct prepareMma(const CellBlock &block);

void buildCell(KernelBuilder &kernel, graph::RecurrenceOp op, const CellPlan &plan,
               int blocksPerSm);

} // namespace warpsmith::schedules
