// A patch is the box of points that one thread computes. Within it all distances are constants, so
// the plan can tell which loads read the same element, and which accesses make up aligned vectors.
// That holds whether they come from one op of the body or from several, as a window's taps do.

#pragma once

#include "passes/schedules/Placement.h"
#include "passes/schedules/rows/Forms.h"

namespace warpsmith::schedules {

struct PatchShape {
  /// Consecutive points along the axes that the lanes follow.
  int width = 1;
  /// Points along one more axis. If that is the lanes' own, it is cut into this many parts, and the
  /// patch has its width in each. What depends only on the other axes is then done once for all.
  int height = 1;
  unsigned heightAxis = 0;
};

struct PatchPlan {
  /// A point of the patch. If the work needs whole rows, those follow each other.
  struct Point {
    /// In terms of the patch's coordinates in the grid.
    Dims coordinates;
    /// Whether it may lie beyond the end of the height's axis.
    bool mayOverhang;
  };

  /// One access at one point.
  struct Use {
    const Access *access;
    unsigned point;
    /// The element's place in its vector.
    int lane;
    /// The numbers of the access's guards that may fail here.
    llvm::SmallVector<unsigned, 2> guards;
    /// Equal for uses that happen together, and empty for one that always does.
    Dims condition;
  };

  /// One instruction. A load may also read elements that nothing uses.
  struct Vector {
    int width;
    llvm::SmallVector<Use, 8> uses;

    const Access &access() const { return *uses.front().access; }
  };

  /// `order` has the axes that the threads share out, with the lanes' axis last.
  PatchPlan(const RowsWork &work, const Axes &order, PatchShape shape);

  /// The extents of the grid of patches, of which the last varies fastest.
  Dims grid() const;
  bool cutsLanesAxis() const { return shape.height > 1 && shape.heightAxis == order.back(); }
  llvm::ArrayRef<unsigned> widthAxes() const { return llvm::ArrayRef(order).take_back(joined); }

  const RowsWork &work;
  Axes order;
  PatchShape shape;
  /// How many of the last axes are taken as one, so that the width divides them. If not even all
  /// do, a few points are left over.
  size_t joined = 0;
  int rowLength = 1;
  llvm::SmallVector<Point> points;
  /// In the order of their first ops.
  std::vector<Vector> vectors;
  /// Of coordinates, for all accesses of one patch.
  size_t divisions = 0;
};

/// Indices of up to this many points, and of a block's more, take 32 bits.
inline constexpr int64_t mostNarrowPoints = (1LL << 31) - (1 << 20);

/// Launches blocks that each `emit` `count` of the `patches`, which hold the first `covered` points
/// of `order`. Further blocks take the points that are left, one at a time.
void launchPatches(KernelBuilder &kernel, const RowsWork &work, const Axes &order, int warps,
                   int count, const Dim &patches, const Dim &covered,
                   llvm::function_ref<void(const Span &)> emit);

/// Each thread takes `repeats` patches.
void buildPatches(KernelBuilder &kernel, const PatchPlan &plan, int warps, int repeats);

} // namespace warpsmith::schedules
