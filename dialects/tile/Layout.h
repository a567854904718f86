// Which element of a tile each register of each thread holds.
//
// A register index, a lane index and a warp index are each read as a mixed-radix number, lowest
// digit first. Every digit has a step in the tile, and the element is the sum of digit x step.
// The mma.sync accumulator, 16 x 8, is
//
//   registers [2:(0, 1), 2:(8, 0)]   lanes [4:(0, 2), 8:(1, 0)]
//
// so register 3 of lane 5 is (0,1) + (8,0) + (0,2) + (1,0) = (9, 3). A step of (0, 0) replicates.
// Radices are any size, which is what lets a tile be 112 or 176 wide.

#pragma once

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/Hashing.h"
#include "llvm/ADT/SmallVector.h"

#include <optional>

namespace warpsmith::tile {

constexpr int warpSize = 32;
constexpr int warpsPerWarpgroup = 4;

enum class Axis { Row, Column };

inline Axis otherAxis(Axis axis) { return axis == Axis::Row ? Axis::Column : Axis::Row; }

struct Point {
  int row = 0;
  int column = 0;

  static Point along(Axis axis, int distance) {
    return axis == Axis::Row ? Point{distance, 0} : Point{0, distance};
  }
  int operator[](Axis axis) const { return axis == Axis::Row ? row : column; }
  Point operator+(Point other) const { return {row + other.row, column + other.column}; }
  Point operator*(int factor) const { return {row * factor, column * factor}; }
  bool operator==(const Point &) const = default;
};

struct Digit {
  int size;
  Point step;

  bool operator==(const Digit &) const = default;
};

using Digits = llvm::SmallVector<Digit, 4>;

class Layout {
public:
  Layout() = default;
  /// Equal maps give equal layouts: unit digits are dropped and continuing ones merged.
  Layout(llvm::ArrayRef<Digit> registers, llvm::ArrayRef<Digit> lanes, llvm::ArrayRef<Digit> warps);

  llvm::ArrayRef<Digit> registers() const { return registerDigits; }
  llvm::ArrayRef<Digit> lanes() const { return laneDigits; }
  llvm::ArrayRef<Digit> warps() const { return warpDigits; }

  int registerCount() const;
  int laneCount() const;
  int warpCount() const;
  /// How many warps hold parts of one row.
  int warpsPerRow() const;
  Point shape() const;
  /// The part of the tile that the threads reach before any register digit takes over.
  Point threadSpan() const;

  Point ofRegister(int index) const;
  Point ofLane(int index) const;
  Point ofWarp(int index) const;
  /// The register in which thread 0 holds `point`.
  std::optional<int> findRegister(Point point) const;
  /// How many consecutive registers hold neighbours along `axis`.
  int runLength(Axis axis) const;

  Layout transposed() const;
  /// One element along `axis`, held by every thread that held any of them.
  Layout collapsed(Axis axis) const;
  /// The same rows, with one column for each thread that held part of a row.
  Layout columnPerThread() const;
  /// The registers that hold the tile's first `shape` rows and columns.
  Layout window(Point shape) const;
  /// Whether rows are whole segments of `length`, a power of two, and no two warps share one.
  bool keepsSegmentsInWarps(int length) const;

  bool hasSameThreads(const Layout &other) const;
  /// For each register of this layout, the register of `source` that holds the same element,
  /// `origin` further on. An axis on which `source` has one element is broadcast.
  std::optional<llvm::SmallVector<int>> registersIn(const Layout &source, Point origin = {}) const;

  bool operator==(const Layout &) const = default;

private:
  Digits registerDigits, laneDigits, warpDigits;
};

llvm::hash_code hash_value(const Layout &layout);

/// Threads side by side along the rows' length, each with `vector` neighbours at a time: the
/// layout for coalesced access. The tile is a whole number of passes of the threads.
Layout rowMajorLayout(Point shape, int vector, int threadsPerRow, int warps);

/// The wgmma accumulator of one warpgroup; `shape.row` is a multiple of 64.
Layout warpgroupAccumulatorLayout(Point shape);

/// An accumulator of 64 or 128 rows as a warpgroup loads it from tensor memory. Each warp has one
/// quarter of the rows.
Layout tensorMemoryLayout(Point shape);

/// The mma.sync accumulator of a grid of warps. The warps take turns every 16 rows and columns,
/// so any window of whole turns is spread evenly over them.
Layout warpAccumulatorLayout(Point shape, Point warps);

/// The operands that go with `accumulator`, `depth` deep, with `perRegister` elements packed in 32
/// bits. Both have the depth as their columns.
Layout leftOperandLayout(const Layout &accumulator, int depth, int perRegister);
Layout rightOperandLayout(const Layout &accumulator, int depth, int perRegister);

/// Gives each thread `blocks` scales for each of its rows of `operand`. Where the four words across
/// a row are `twoBlocks`, it gets only every other one.
Layout scalesLayout(const Layout &operand, int blocks, bool twoBlocks = false);

/// The scales of the left operand of block-scaled mma.sync. Those of the right are `scalesLayout`.
Layout leftScalesLayout(const Layout &accumulator, int blocks);

} // namespace warpsmith::tile
