// Where the channels of a tensor are, after any reshapes and transposes.

#pragma once

#include "dialects/graph/evaluate/Array.h"

namespace warpsmith::graph {

/// Each axis is a product of *pieces*, of which some are channels. The tensor is stored with all
/// other pieces first and those last, each kind in its own order.
///
///     the tensor          its pieces           stored as
///     [N, C, H, W]        N | C* | H | W       [N, H, W, C]
///     [N, G, C/G*H*W]     N | G* | C/G*, H*W   [N, H*W, G, C/G]
class ChannelLayout {
public:
  struct Piece {
    int64_t axis;
    Dim extent;
    bool isChannel;

    bool operator==(const Piece &) const = default;
  };

  ChannelLayout() = default;
  /// The channels are one whole axis.
  ChannelLayout(llvm::ArrayRef<Dim> shape, int64_t channelAxis);

  /// Drops a piece of extent 1, and merges one with the piece before it if they are alike.
  void append(const Piece &piece);

  /// The layout of the same memory in another shape, if each axis of that takes whole factors.
  std::optional<ChannelLayout> reshape(llvm::ArrayRef<Dim> shape) const;

  llvm::ArrayRef<Piece> getPieces() const { return pieces; }
  int64_t countPieces(int64_t axis) const {
    return llvm::count_if(pieces, [&](const Piece &piece) { return piece.axis == axis; });
  }
  Dims getExtents() const;
  /// The numbers of the pieces, in the order in which they are stored.
  Extents getOrder() const;
  Dims getStoredShape() const;
  /// Whether the channels are last already, so that the tensor is stored row-major.
  bool isPlain() const;
  /// The axis that has the most channels, of a layout that has any.
  int64_t getChannelAxis() const;

  bool operator==(const ChannelLayout &) const = default;

private:
  llvm::SmallVector<Piece, 4> pieces;
};

} // namespace warpsmith::graph
