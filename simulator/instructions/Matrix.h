// The arithmetic that mma.sync and wgmma share.
//
// Both build their operands from core matrices of 8 rows by 16 bytes. Across a warp, one register
// of an operand fragment is exactly one: lane 4r + t holds word t of row r.

#pragma once

#include "simulator/machine/Warp.h"

namespace warpsmith::sim {

constexpr int coreRows = 8, coreRowBytes = 16;

using Core = std::array<std::array<std::byte, coreRowBytes>, coreRows>;

/// The core matrix that one register holds.
inline Core &coreAt(Warp &warp, Slot slot) { return *reinterpret_cast<Core *>(warp.row(slot)); }

/// Of 16-bit elements.
Core transposed(const Core &core);

/// A core matrix as floats: 8 rows of up to 16, or the transpose of that.
using WideCore = std::array<float, coreRows * coreRowBytes>;

struct MatrixFormat {
  /// Empty if matrices cannot have this type.
  static std::optional<MatrixFormat> of(Type type);

  /// Elements in a row of a core matrix.
  int depth;
  void (*widen)(const Core &core, bool transpose, WideCore &wide);
  /// The type of the accumulators.
  Type sums = Type::F32;

  bool pairsWith(const MatrixFormat &other) const {
    return depth == other.depth && sums == other.sums;
  }
};

/// A 16 x 8 product whose inner dimension is one or two core matrices deep.
struct Product {
  int depth, cores;
  Type sums = Type::F32;
  /// By position along k, then rows 0-7 and 8-15; each as [row][k].
  WideCore a[2][2];
  /// By position along k; each as [k][column].
  WideCore b[2];

  /// `to = scale * a * b + from` on accumulator fragments, in which register i of lane 4r + t is
  /// row r + 8 * (i / 2), column 2t + i % 2. A null `from` is zero. Integer sums wrap.
  void accumulate(Warp &warp, const Slot *to, const Slot *from, float scale) const;
};

} // namespace warpsmith::sim
