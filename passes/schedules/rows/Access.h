// How a load or a store moves through memory along each axis of the domain. This decides where the
// lanes lie and what a kernel should cost. It is an estimate, on which no kernel's results depend.

#pragma once

#include "dialects/graph/OpKinds.h"
#include "passes/schedules/Indices.h"

namespace warpsmith::schedules {

inline constexpr int sectorBytes = 32, lineBytes = 128, vectorBytes = 16;

using Axes = llvm::SmallVector<unsigned, 6>;
/// One bit for each axis of the domain.
using AxisSet = uint64_t;
/// A number of points along each axis of the domain.
using Box = llvm::SmallVector<double, 6>;

/// Grows `box` to hold `count` consecutive points of `axes`, of which the last varies fastest.
Box spread(Box box, llvm::ArrayRef<unsigned> axes, const Box &extents, double count);

/// The contiguous runs of memory that some points reach.
struct Footprint {
  double runs, runBytes;
  /// The expected number of aligned units of the size that was asked for.
  double units;
};

struct Access {
  /// In elements. A coordinate that is divided takes small steps for a period, and then jumps.
  struct Stride {
    int64_t step = 0, period = INT64_MAX, jump = 0;
    /// A dynamic step is this times the extents of `factors`. With none, it is only known to be
    /// far.
    int64_t coefficient = 0;
    AxisSet factors = 0;

    double stepAt(const Box &extents) const;
  };

  /// `indirect` has the axes along which the access's run-time offset changes.
  Access(mlir::Operation *op, const Assumptions &assumed, llvm::ArrayRef<Dim> domain,
         AxisSet indirect, bool followsData);

  bool isStore() const { return mlir::isa<graph::StoreOp>(op); }
  bool movesAlong(unsigned axis) const { return strides[axis].step || strides[axis].jump; }
  /// The distance between neighbours along `axis`, in elements.
  double distanceAlong(unsigned axis) const;
  /// The widest aligned vector along `axis`, up to `widest` elements.
  int vectorAlong(unsigned axis, int widest) const;
  /// Of the points of `box`, in a domain of these extents.
  Footprint footprint(const Box &box, const Box &extents, int unitBytes) const;

  mlir::Operation *op;
  /// With what is assumed about the sizes.
  graph::Address address;
  graph::TensorType type;
  double elementBytes;
  llvm::SmallVector<Stride, 6> strides;
  /// Whether each element takes an atomic of its own.
  bool combines = false;

private:
  /// For each axis, the widest vector that the addresses allow.
  llvm::SmallVector<int, 6> vectors;
};

/// The index that `condition` finds not to be negative, which is how a join selects its parts.
std::optional<Dim> getSignTested(mlir::Value condition);

/// Of a `graph.load` or a `graph.store`.
graph::Address addressOf(mlir::Operation *op);

} // namespace warpsmith::schedules
