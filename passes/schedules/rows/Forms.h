// The forms of kernel that the rows schedule chooses from. docs/internals/rows.md describes them.

#pragma once

#include "passes/schedules/parts/Roles.h"
#include "passes/schedules/rows/RowsCost.h"

namespace warpsmith::schedules {

/// One configuration of a form. It refers to its work, which outlives it.
struct Proposal {
  /// The words that follow the schedule's name.
  std::string name;
  int warps;
  /// An estimate for one thread.
  int registers;
  /// The elements in its widest access.
  int vector;
  /// If above 1, the kernel gets only the registers that let this many blocks share an SM.
  int blocksPerSm = 1;
  std::function<void(Demand &)> count;
  std::function<void(KernelBuilder &)> build;
  int64_t shortestRow = 0, longestRow = INT64_MAX;
};

using Proposals = std::vector<Proposal>;

/// Each thread computes a small box of the domain by itself.
void proposePatches(const RowsWork &work, Proposals &proposals);
/// Each thread computes one vector of the result, which may run on into the next row.
void proposeWrapped(const RowsWork &work, Proposals &proposals);
/// Loads that run along another axis than the stores pass through shared memory.
void proposeStaged(const RowsWork &work, Proposals &proposals);
/// Teams of threads share each row that is reduced or scanned.
void proposeTeams(const RowsWork &work, Proposals &proposals);
/// Each thread sums the taps of a sliding window for a box of points, which share their inputs.
void proposeStencils(const RowsWork &work, Proposals &proposals);

inline Roles rolesOf(int warps, int blocksPerSm = 1) {
  return {.warps = {warps, 1}, .blocksPerSm = blocksPerSm};
}

/// The coordinates of the domain at `position` among the points of `axes`. Others are left alone.
inline void setCoordinates(Dims &coordinates, const RowsWork &work, llvm::ArrayRef<unsigned> axes,
                           const Dim &position) {
  for (auto [axis, value] :
       llvm::zip_equal(axes, Indices::delinearize(position, work.extentsOf(axes))))
    coordinates[axis] = value;
}

/// The number of points of `axes`.
inline double volumeOf(const Box &extents, llvm::ArrayRef<unsigned> axes) {
  double volume = 1;
  for (unsigned axis : axes)
    volume *= extents[axis];
  return volume;
}

} // namespace warpsmith::schedules
