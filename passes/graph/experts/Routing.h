// Sorts rows by the group that each has chosen: on the device, and the same way in every run.

#pragma once

#include "dialects/symbolic/Ranges.h"
#include "passes/graph/rewrite/TensorBuilder.h"

namespace warpsmith::graph {

/// The group that each of `choices` stands for as a subscript of a gather, as an i32.
mlir::Value resolveChoices(TensorBuilder &builder, mlir::Value choices, int64_t groups);

/// Whether so few rows can share a group that sorting them would cost more than it saves.
bool areTooFewToSort(const Dim &rows, int64_t groups, const Ranges &symbols);

class Routing {
public:
  /// `choices` has a subscript for each row. Too few rows keep their order.
  Routing(TensorBuilder &builder, mlir::Value choices, int64_t groups, const Ranges &symbols);

  /// The subscript of each sorted row.
  mlir::Value getGroups() const { return sortedGroups; }
  /// The rows of a matrix in sorted order, and back.
  mlir::Value sort(TensorBuilder &builder, mlir::Value matrix) const;
  mlir::Value unsort(TensorBuilder &builder, mlir::Value matrix) const;

private:
  mlir::Value sortedGroups;
  /// Where each sorted row comes from, and where each given row goes. Null if no row moves.
  mlir::Value sources, places;
};

} // namespace warpsmith::graph
