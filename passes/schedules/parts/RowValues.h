// Computes what a product's body derives from its leading sums, such as the factor of a folded
// norm. That is done once for each row of slabs, and needs no accumulator.

#pragma once

#include "passes/schedules/FragmentEmitter.h"
#include "passes/schedules/parts/Results.h"

namespace warpsmith::schedules {

class RowValues {
public:
  /// Starts the loads of the terms, for the rows of a slab in `layout` that starts at `row`.
  RowValues(KernelBuilder &kernel, const Results &results, const tile::Layout &layout,
            const TilePlace &place, int row);

  /// The registers that those loads take.
  static int countRegisters(const Results &results, const tile::Layout &layout);

  /// Adds up the terms, computes the values, and does the stores that need nothing else.
  void finish();
  /// Gives the finished values to the body of a slab.
  void bindIn(FragmentEmitter &body) const;

private:
  KernelBuilder &kernel;
  const Results &results;
  Dim firstColumn;
  FragmentEmitter rows;
  Values terms;
  llvm::SmallVector<std::pair<mlir::Value, mlir::Value>, 2> finished;
};

} // namespace warpsmith::schedules
