// The body of a recurrence at the points that a block owns, whose states stay in registers.

#pragma once

#include "passes/schedules/FragmentEmitter.h"

namespace warpsmith::schedules {

class Steps {
public:
  /// The placement's first coordinate is left open, and its guards say which points exist.
  Steps(KernelBuilder &kernel, graph::RecurrenceOp op, Placement points);

  Values loadStates() const;
  void storeStates(mlir::ValueRange states) const;
  /// Starts those loads of a step that need nothing else. The step may lie beyond the last.
  Values loadInputs(const Dim &step) const;
  /// Does a step's other stores, and gives its states. A step beyond the last changes nothing.
  Values take(const Dim &step, bool mayBeBeyond, mlir::ValueRange states, mlir::ValueRange inputs,
              mlir::ValueRange sums = {}) const;

  /// The loads of `loadInputs`.
  static llvm::SmallVector<graph::LoadOp> findInputs(graph::RecurrenceOp op);
  /// An estimate for one point.
  static int countInstructions(graph::RecurrenceOp op);

private:
  FragmentEmitter emitterAt(const Dim &step, bool mayBeBeyond) const;
  Place locateState() const;
  int vectorOf(const Memory &memory) const;

  KernelBuilder &kernel;
  mutable graph::RecurrenceOp op;
  Placement points;
};

/// The candidates for a recurrence without a product, and for one with it.
std::vector<Candidate> proposeScans(const Problem &problem);
std::vector<Candidate> proposeCells(const Problem &problem);

} // namespace warpsmith::schedules
