// What a pointwise kernel makes of a product's result, described from the product's side.
//
// A rotary embedding makes two elements of a head from the same two columns. Which two differs
// between models, and so does the way it is spelled; so the pairs are found by evaluating the
// loads.

#pragma once

#include "dialects/graph/OpKinds.h"
#include "passes/graph/fusion/IndexMaps.h"

namespace warpsmith::graph {

/// One store of a rows op, each of whose points needs only one row of a product's result.
struct Feed {
  /// Nothing unless it takes each row in the same way, and at most two columns for an element. Of
  /// a cache, it covers only the new positions.
  static std::optional<Feed> of(StoreOp store, Product product, const Ranges &symbols);

  /// The rows op's coordinates at element `place` of what it makes from `row`.
  Dims pointAt(const Dim &row, const Dim &place, const Ranges &ranges) const;
  /// The columns that the element at `place` is made from, in order.
  llvm::SmallVector<int64_t, 2> columnsAt(int64_t place) const;

  StoreOp store;
  /// The ops that the store needs, in order, and then itself.
  llvm::SmallVector<mlir::Operation *> ops;
  /// For each load of the result, the column that it reads at each place, or -1 if it reads none.
  llvm::SmallVector<std::pair<LoadOp, std::vector<int64_t>>, 3> reads;
  Dims origin, domain;
  /// The axes that count the product's rows, and the others, which count places.
  llvm::SmallVector<unsigned> rowAxes, placeAxes;
  int64_t places = 0;
};

/// The same stretch of every head of a feed. A point of the product makes one element for each of
/// its accumulators; those are the *sides*, and lie `distance` apart.
struct Zone {
  /// Its domain is `[rows, heads, runs, distance]`.
  Dim placeAt(const Dim &head, const Dim &run, const Dim &step, int side) const {
    return head * headSize + first + (run * sides + side) * distance + step;
  }
  int64_t size() const { return heads * runs * distance; }

  const Feed *feed;
  int sides;
  int64_t heads, headSize, first, runs, distance;
  bool mixesColumns = false;
  /// For each accumulator, the column that it stands for at each point.
  llvm::SmallVector<std::vector<int64_t>, 2> columns;
  /// For each side, the accumulator that each load of the result gives; one that is missing gives
  /// 0.
  llvm::SmallVector<llvm::SmallDenseMap<mlir::Operation *, unsigned>, 2> sources;
};

/// Zones that cover all feeds, with two sides if any element needs two columns; or none.
llvm::SmallVector<Zone, 0> findZones(llvm::ArrayRef<Feed> feeds);

} // namespace warpsmith::graph
