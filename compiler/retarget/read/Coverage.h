// Counts the positions that a sum visits along an axis, to show that it visits each of them once.

#pragma once

#include "compiler/retarget/trace/Terms.h"

#include "llvm/ADT/BitVector.h"

namespace warpsmith::retarget {

/// The positions from `first` to `last`.
struct Range {
  bool contains(Range other) const { return first <= other.first && other.last <= last; }
  bool operator==(const Range &) const = default;

  int32_t first = 0, last = 0;
};

/// Where along an axis the members of a vector lie.
struct Positions {
  /// For a member that is zero, and for one that lies elsewhere in the inputs.
  static constexpr int32_t zero = -1, astray = -2;

  /// Sets `run`.
  void finish();

  std::array<int32_t, Vector::length> at;
  /// Set if the members that are not zero fill a range once.
  std::optional<Range> run;
};

class Coverage {
public:
  /// `what` names one position in a refusal, such as "key".
  Coverage(int64_t extent, const char *what) : seen(extent), what(what) {}

  /// These refuse a position that was added before.
  void add(Range range);
  /// For each product of two members that are not zero. Refuses if those do not belong together.
  void addProducts(const Positions &a, const Positions &b);

  /// Refuses unless exactly `range` was added.
  void require(Range range) const;

private:
  llvm::BitVector seen;
  const char *what;
};

} // namespace warpsmith::retarget
