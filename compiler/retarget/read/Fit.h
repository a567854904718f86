// Finds the one rule that says, for every element of an output, which elements of the inputs it
// reads. Each element rules out some of a few candidates, and the last one left is the rule.

#pragma once

#include "compiler/retarget/read/Pointwise.h"

namespace warpsmith::retarget {

/// A coordinate of an input.
struct Subscript {
  /// `Zero` is for an axis of extent 1. `Depth` and `Key` are summed over.
  enum class Kind { Zero, Output, Depth, Key } kind = Kind::Zero;
  /// For `Output`: it is the output's coordinate along `axis`, over `divisor`.
  int axis = -1;
  int64_t divisor = 1;
};

/// What a source of a formula reads, for all elements.
struct Access {
  const Formula *formula;
  /// For each of the formula's tensors.
  std::vector<std::vector<Subscript>> subscripts;
  /// The axes of the output that only the first tensor, and only the last, moves along. Each is -1
  /// if there is none. A log-sum-exp has no columns.
  int rowAxis = -1, columnAxis = -1;
  /// An attention has the keys from `row + firstKey` to `row + lastKey`, where those exist.
  std::optional<int64_t> firstKey, lastKey;
};

/// All that is known of an output.
struct Definition {
  uint32_t tensor;
  const Formula *formula;
  std::vector<Access> accesses;
};

class Fit {
public:
  /// The candidates that suit one element.
  Fit(std::span<const Tensor> tensors, uint32_t output, uint32_t index, const Formula *formula,
      llvm::ArrayRef<Source> sources);

  /// Keeps the candidates that both have; they must have one formula. Refuses if none is left, with
  /// a clause about `other`.
  void merge(const Fit &other);
  /// Once every element has been merged.
  Definition finish() const;

  const Formula *formula;
  /// The first element that was merged.
  uint32_t example;

private:
  struct Interval {
    int64_t least = INT64_MIN, most = INT64_MAX;
  };
  /// What the ends of the keys may be, relative to one coordinate of the output.
  struct Band {
    bool isPossible() const { return first.least <= first.most && last.least <= last.most; }
    Interval first, last;
  };
  struct Candidates {
    Source example;
    /// For each axis of each tensor, a bit for each axis of the output that it may follow.
    std::array<llvm::SmallVector<uint8_t, 8>, 3> axes;
    /// For each axis of the output, and then for a coordinate that is always 0.
    llvm::SmallVector<Band, 5> bands;
  };

  Candidates candidatesFor(const Source &source) const;
  void merge(Candidates &kept, const Candidates &other) const;
  Access finish(const Candidates &candidates) const;
  void chooseAxes(Access &access, const Candidates &candidates) const;
  Subscript::Kind kindOf(const Source &source, int operand, int axis) const;

  std::span<const Tensor> tensors;
  uint32_t output;
  llvm::SmallVector<Candidates, 2> sources;
};

} // namespace warpsmith::retarget
