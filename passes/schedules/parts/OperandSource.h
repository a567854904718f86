// A way to fetch the tiles of an operand into shared memory: its limits, its cost and its code.
// To add one, define it in its own file and list it in OperandSource.cpp.

#pragma once

#include "arch-tables/Costs.h"
#include "passes/schedules/parts/Matrix.h"

namespace warpsmith::schedules {

/// Starts the copy of one tile, whose origin is `row` rows into a patch and at depth `k`. A source
/// may keep state in it that it computes once for the patch, such as the addresses of its rows.
using Cursor = std::function<void(const Dim &row, const Dim &k, mlir::Value tile)>;

/// The part of an operand that one item of work reads.
struct Patch {
  /// They have one source. A tile holds the same rows of each, one matrix above the other.
  llvm::SmallVector<Matrix, 2> matrices;
  Dims batch;
  Dim firstRow;
  /// How many blocks of the cluster need the same tiles.
  int sharers = 1;
  /// Of each matrix, where all of them go into every tile.
  int rows = 0;
  /// Where the rows are gathered: the columns of a tile, and the first row that is not needed.
  int columns = 0;
  Dim endRow;

  Cursor open(KernelBuilder &kernel, Ring ring) const;
};

/// What one stage takes from an operand, as the cost model sees it.
struct Traffic {
  const Matrix &matrix;
  Straddles straddles;
  /// A row's 128-byte lines. The rows are weighted by their time to fetch, and by their bytes.
  double lines, rows, storedRows;
  /// The tile's panels, and the extra pieces into which narrow panels cut a line.
  double panels, narrowness;
  /// The rows outside the tensor that each of the `sharers` asks for.
  double outsideRows;
  /// The panels of a row that end outside the tensor, where that happens all along the depth.
  double partialPanels;
  int sharers;
  /// How much DRAM and the cluster slow a bulk copy down.
  double slowdown;
};

/// How long a stage's copies occupy the path into the SM, the copy engine and the consumers.
struct CopyCycles {
  double fetching, issuing, ofConsumers;
};

struct OperandSource {
  tile::CopyEngine engine;
  /// Whether it is for the windows of a convolution, for listed rows, or for strided matrices.
  bool fetchesWindows = false, gathersRows = false;
  /// Zero if the consumers issue the copies.
  int producerWarps = 0;
  /// A tile's contiguous axis must be a multiple of this.
  int narrowestPanelBytes = 32;
  /// Whether a patch's matrices may end at a row or column that only the device knows.
  bool takesDeviceBounds = false;
  /// Empty if it can fetch `matrix`, which the message calls `name`.
  std::string (*whyIllegal)(const Problem &problem, const Matrix &matrix, llvm::StringRef name);
  /// Whether it can fill a tile whose contiguous axis has this many bytes.
  bool (*canFill)(int bytes) = [](int) { return true; };
  /// A number of columns that the width of a panel must divide. Any width divides 0.
  int64_t (*widestPanel)(const Matrix &matrix) = [](const Matrix &) { return int64_t{0}; };
  CopyCycles (*cost)(const Traffic &traffic, const MatmulCosts &costs);
  Cursor (*open)(KernelBuilder &kernel, Ring ring, const Patch &patch);
};

/// Chooses the sources of a kernel's operands, all of which use one copy engine.
struct Sources {
  tile::CopyEngine engine;
  int producerWarps = 0;
  /// Why the first operand that has no source has none.
  std::string whyIllegal;

  /// Sets `matrix.source` to the first in the list that can fetch it.
  void choose(const Problem &problem, Matrix &matrix, llvm::StringRef name);
};

} // namespace warpsmith::schedules
