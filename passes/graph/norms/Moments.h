// Has the moments of channels-last images stored: for each piece of an image's pixels and each
// channel, the sum, and the sum of squared distances from the piece's own mean. Unlike a bare sum
// of squares, the latter loses nothing when the mean is far larger than the deviation.

#pragma once

#include "dialects/graph/Moments.h"
#include "passes/graph/norms/ImageRows.h"

namespace warpsmith::graph {

/// An image's pixels are `phases` runs of one length, each of which is cut into pieces.
struct Pieces {
  Dim phases, length;

  Dim perPhase() const { return ceilDiv(length, pieceRows); }
  Dim count() const { return phases * perPhase(); }
  Dim sizeOf(const Dim &piece) const;
  /// Whether both have as many pieces, of the same sizes.
  bool agreesWith(const Pieces &other) const {
    Dim piece = Dim::coordinate(0);
    return count() == other.count() && sizeOf(piece) == other.sizeOf(piece);
  }
};

struct Moments {
  /// The channels `[first, end)`, which lie `shift` further on in tensors of the shape
  /// `[images, pieces, channels]`. The second moments are null unless a sum needs them.
  struct Part {
    int64_t first, end, shift;
    std::array<mlir::Value, 2> tensors;
  };

  Pieces pieces;
  llvm::SmallVector<Part, 2> parts;
};

/// Whether the images are the result of a product that can store their moments, or a concat of
/// such.
bool canSumInProducts(const ImageRows &rows);
Moments sumInProducts(const ImageRows &rows);

/// Adds a rows op that reads the images once.
Moments sumApart(const ImageRows &rows);

} // namespace warpsmith::graph
