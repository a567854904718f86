// What a block stores, read as formulas, and the same for the blocks that are its twins.

#pragma once

#include "compiler/retarget/read/Pointwise.h"
#include "compiler/retarget/trace/BlockTrace.h"

namespace warpsmith::retarget {

struct Reading {
  Store store;
  const Formula *formula;
  llvm::SmallVector<Source, 2> sources;
};

/// The readings of a block that was traced. See trace/Tape.h for what a twin is.
class TracedReadings {
public:
  TracedReadings(std::span<const Tensor> tensors, const Terms &terms,
                 std::vector<Reading> readings);

  /// Those of a twin that reaches each tensor `distances` bytes further on. The readers see only
  /// differences of coordinates, but for the axes that are summed over. So this gives nothing
  /// unless all elements of a tensor move by the same coordinates, and not along such an axis.
  std::optional<std::vector<Reading>> moved(llvm::ArrayRef<int64_t> distances) const;
  size_t bytes() const { return readings.size() * sizeof(Reading); }

private:
  /// The coordinates of the elements that the block touches in one tensor.
  struct Box {
    uint32_t example;
    llvm::SmallVector<int64_t> least, most;
    llvm::SmallVector<bool> isSummed;
  };

  void include(uint32_t tensor, uint32_t index);
  /// How far the indices move.
  std::optional<int64_t> findShift(uint32_t tensor, int64_t distance) const;

  std::span<const Tensor> tensors;
  std::vector<Reading> readings;
  std::vector<std::optional<Box>> boxes;
};

} // namespace warpsmith::retarget
