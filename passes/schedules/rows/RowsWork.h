// What the forms of the rows schedule know about an op's body.

#pragma once

#include "passes/schedules/Schedule.h"
#include "passes/schedules/rows/Access.h"

namespace warpsmith::schedules {

struct RowsWork {
  RowsWork(const Problem &problem, Assumptions assumed);

  unsigned last() const { return domain.size() - 1; }
  /// Whether an element's work needs the rest of its row.
  bool needsRow() const { return !passes.empty() || scan || storesOnceARow; }
  AxisSet axesOf(mlir::Operation *op) const { return axes.at(op); }
  AxisSet axesOf(mlir::Value value) const { return value ? axesOf(value.getDefiningOp()) : 0; }

  /// The load or store that moves the most data.
  const Access &lead() const;
  const Access &leadStore() const;
  /// The domain's axes, with the one along which `access` moves least at the end.
  Axes orderOf(const Access &access, bool withLast) const;
  Dims extentsOf(llvm::ArrayRef<unsigned> some) const;

  /// The classes of shapes that deserve kernels of their own, by their points and their side axis.
  std::vector<Regime> regimes() const;
  /// The extents to cost, for a row of this length: a few sets if other extents are dynamic, or the
  /// one that stands for a regime.
  llvm::SmallVector<Box, 3> samples(int64_t length, const Regime *regime = nullptr) const;
  /// The arithmetic for the points of a box, where equal work is done once.
  double instructionsFor(const Box &box) const;
  /// The bytes of the tensor that `access` reaches.
  double bytesOf(const Access &access, const Box &extents) const;

  const Problem &problem;
  mlir::Block &body;
  Assumptions assumed;
  /// With what is assumed.
  Dims domain;
  std::vector<Access> accesses;
  /// The reductions, in groups that each need only the results of earlier groups.
  llvm::SmallVector<llvm::SmallVector<mlir::Operation *, 2>> passes;
  mlir::Operation *scan = nullptr;
  bool isFixed = true, storesOnceARow = false, storesAlongRow = false;
  /// The elements in 16 bytes of the narrowest and of the widest type that is accessed.
  int widestVector = 1, narrowestVector = vectorBytes;
  /// The dynamic axis, other than the last, along which an access has its neighbours.
  std::optional<unsigned> side;

private:
  std::optional<unsigned> findSide() const;

  llvm::DenseMap<mlir::Operation *, AxisSet> axes;
  /// The instructions for one point, by the axes on which they depend.
  std::map<AxisSet, double> instructions;
  /// For each access, its tensor's share of the domain's points, or if it is fixed, its size.
  llvm::SmallVector<std::pair<double, bool>> sizes;
  Box typical, largest;
};

inline double volumeOf(const Box &box) { return llvm::product_of(box); }

} // namespace warpsmith::schedules
