// A tensor-core instruction: its limits, its registers, its cost and its code. The loop around it
// belongs to the kernel, since attention interleaves two products with the softmax.

#pragma once

#include "arch-tables/Costs.h"
#include "passes/schedules/KernelBuilder.h"

namespace warpsmith::schedules {

/// Whatever the type, an MMA instruction takes this much of each row of its operands.
inline constexpr int instructionBytes = 32;
inline constexpr int bytesPerRegister = 4;

/// What a product asks of an engine beyond multiplying 16-bit floats.
struct MmaNeeds {
  /// f32 factors keep their accuracy, at three tf32 products for each.
  bool splitsFactors = false;
  /// A factor of 8 or 32 bits is not contiguous along K.
  bool transposesOtherWidth = false;
  /// Both factors are codes that are widened in registers.
  bool widensBoth = false;
  bool hasPrologue = false;
  /// The width of the codes that the tensor cores take as they are, or 0.
  int codeBits = 0;
  bool multipliesIntegers = false;

  int products() const { return splitsFactors ? 3 : 1; }
};

/// One stage's product, as the cost model sees it.
struct MmaWork {
  const MmaNeeds &needs;
  tile::Point tile;
  bool isQuantized;
  double flops, sharedCycles;
  /// How many warpgroups share the SM's tensor cores.
  double warpgroups;
};

/// Fragments or shared tiles. Only the block-scaled instruction has scales.
struct MmaOperands {
  mlir::Value left, right, leftScales, rightScales;
  /// Tiles hold integers without their signedness.
  bool isLeftUnsigned = false, isRightUnsigned = false;

  /// `i32` for integers, and otherwise `f32`.
  mlir::Type sumType() const;
  auto fields() { return std::tie(left, right, leftScales, rightScales); }
};

struct MmaEngine {
  /// Whether it reads its right operand straight from shared memory, while the warps go on.
  bool isAsynchronous;
  /// Whether its sums lie in tensor memory. A warp of its own then issues the products, and the
  /// engine has no `issue` and `await`, which pass sums in registers.
  bool usesTensorMemory = false;
  AttentionRates Costs::*attentionRates;
  std::string (*whyIllegal)(const Target &target, const MmaNeeds &needs);
  /// The smallest accumulator that a group with this grid of warps can have.
  tile::Point (*smallestTile)(tile::Point warps);
  tile::Layout (*accumulatorLayout)(tile::Point shape, tile::Point warps);
  /// What a thread needs in the main loop of a product, by estimate. `tile` is its group's.
  int (*registers)(tile::Point tile, tile::Point warps, const MmaNeeds &needs);
  /// The fewest registers that a thread must have at the launch, whatever its role gains later.
  int (*launchRegisters)(tile::Point tile);
  /// How many times a block's tile of `rows` rows reads the right operand from shared memory.
  int (*rightReads)(int rows, tile::Point warps);
  double (*cycles)(const Problem &problem, const MmaWork &work);
  /// Starts `sums + left * transpose(right)`. Null sums are zero.
  mlir::Value (*issue)(KernelBuilder &kernel, const tile::Layout &layout, MmaOperands operands,
                       mlir::Value sums);
  /// Waits until at most `leaving` products still run, and gives the sums of `issued`, if any.
  mlir::Value (*await)(KernelBuilder &kernel, mlir::Value issued, int leaving);
};

extern const MmaEngine tcgen05, wgmma, mmaSync;

/// A ring of tcgen05's sums, scales or left operands.
inline Ring tensorMemoryRing(KernelBuilder &kernel, tile::TmemRingType type) {
  return {&kernel, tile::TmemRingOp::create(kernel, type, nullptr, nullptr)};
}

/// `depth` columns of an accumulator, from `k` on, as the left operand of a product whose sums have
/// `layout`. Its registers are already in that order.
mlir::Value asLeftOperand(KernelBuilder &kernel, mlir::Value frag, const tile::Layout &layout,
                          int k, int depth);

/// Multiplies with mma.sync, one instruction's depth at a time, so that few operands are live.
/// `right` is a shared tile, and `left` that or a fragment.
mlir::Value multiplyInSlices(KernelBuilder &kernel, const tile::Layout &layout, int depth,
                             mlir::Value left, mlir::Value right, mlir::Value sums);

} // namespace warpsmith::schedules
