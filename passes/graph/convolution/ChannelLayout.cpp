#include "passes/graph/convolution/ChannelLayout.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

#include <map>

using namespace mlir;

namespace warpsmith::graph {

ChannelLayout::ChannelLayout(ArrayRef<Dim> shape, int64_t channelAxis) {
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis)
    append({axis, shape[axis], axis == channelAxis});
}

void ChannelLayout::append(const Piece &piece) {
  if (!pieces.empty() && pieces.back().axis == piece.axis &&
      pieces.back().isChannel == piece.isChannel)
    pieces.back().extent *= piece.extent;
  else if (piece.extent != 1)
    pieces.push_back(piece);
}

std::optional<ChannelLayout> ChannelLayout::reshape(ArrayRef<Dim> shape) const {
  // Neighbours of one kind are contiguous, so the new axes may cut them anywhere.
  ChannelLayout runs, result;
  for (const Piece &piece : pieces)
    runs.append({0, piece.extent, piece.isChannel});
  MutableArrayRef<Piece> rest = runs.pieces;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis)
    for (Dim wanted = shape[axis]; wanted != 1;) {
      if (rest.empty() || wanted == 0 || rest.front().extent == 0)
        return std::nullopt;
      Piece &run = rest.front();
      if (std::optional<Dim> missing = wanted.divideExactly(run.extent)) {
        result.append({axis, run.extent, run.isChannel});
        wanted = *missing;
        rest = rest.drop_front();
      } else if (std::optional<Dim> left = run.extent.divideExactly(wanted)) {
        result.append({axis, std::exchange(wanted, 1), run.isChannel});
        run.extent = *left;
      } else {
        return std::nullopt;
      }
    }
  return rest.empty() ? std::optional(result) : std::nullopt;
}

Dims ChannelLayout::getExtents() const {
  return llvm::map_to_vector<4>(pieces, std::mem_fn(&Piece::extent));
}

Extents ChannelLayout::getOrder() const {
  Extents order;
  for (bool channels : {false, true})
    for (auto [number, piece] : llvm::enumerate(pieces))
      if (piece.isChannel == channels)
        order.push_back(int64_t(number));
  return order;
}

Dims ChannelLayout::getStoredShape() const {
  return applyPermutation(ArrayRef<Dim>(getExtents()), getOrder());
}

bool ChannelLayout::isPlain() const { return isIdentityPermutation(getOrder()); }

int64_t ChannelLayout::getChannelAxis() const {
  std::map<int64_t, double> channels;
  for (const Piece &piece : pieces)
    if (piece.isChannel)
      channels.try_emplace(piece.axis, 1).first->second *=
          double(piece.extent.getConstant().value_or(INT32_MAX));
  return llvm::max_element(channels, llvm::less_second())->first;
}

} // namespace warpsmith::graph
