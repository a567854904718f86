// What a schedule is to the arbiter: given an op-kind and a target, it proposes candidates, each
// of which knows its cost and can build its kernel.

#pragma once

#include "arch-tables/Card.h"
#include "dialects/graph/OpKinds.h"
#include "dialects/symbolic/Ranges.h"

#include <functional>

namespace warpsmith::schedules {

class KernelBuilder;

struct Problem {
  /// Mutable because MLIR's accessors are not const.
  mutable graph::OpKind op;
  const Target &target;
  const Card &card;
  Ranges ranges;
  bool allowsTf32 = false;

  /// The extent by which a dynamic op is split into buckets: a product's M, the number of queries,
  /// or the length of a row.
  Dim bucketExtent() const;
  /// For cost models: `extent`, with a typical value for each symbol.
  int64_t typical(const Dim &extent) const;
};

enum class Tier { Generic, Portable, Native, Custom };

llvm::StringRef nameOf(Tier tier);

/// Some values of an extent.
struct SizeSet {
  Interval range;
  /// If above 1, the set has only the multiples of this, or only the non-multiples.
  int64_t divisor = 1;
  bool multiples = true;

  bool operator==(const SizeSet &) const = default;
  /// Whether `size` passes the divisibility test, whatever the range.
  bool isOfSameSort(int64_t size) const { return multiples == (size % divisor == 0); }
};

/// A class of a dynamic op's shapes, by other extents than the bucket extent. Each regime gets
/// buckets of its own.
struct Regime {
  llvm::SmallVector<std::pair<Dim, SizeSet>, 2> conditions;
  /// With a longer bucket extent, the op has no work in this regime.
  int64_t longest = INT64_MAX;
};

/// How finely the bucket extent's range is divided.
struct BucketLimits {
  size_t mostKernels = 12;
  /// Each size up to this one is costed by itself, and none beyond the largest is.
  int64_t singleSizes = 1, largestSample = 1 << 15;
  /// From here on, sizes differ so little that they are sampled sparsely.
  int64_t sparseSizes = 1 << 15;
  /// Samples lie this many times closer than usual, and a kernel is added for as much less gain.
  int fineness = 1;
};

/// One configuration of a schedule. It refers to its problem, which must outlive it.
struct Candidate {
  /// Words joined by hyphens, the schedule's name first. `--force` takes any of them.
  std::string name;
  /// The estimated seconds, given the value of the bucket extent.
  std::function<double(int64_t)> cost;
  std::function<void(KernelBuilder &)> build;
  /// The values of the bucket extent for which the kernel is right.
  int64_t shortest = 0, longest = INT64_MAX;
  int64_t multipleOf = 1;
  /// The cost within one of its schedule's regimes, and infinity if the kernel is not right there.
  std::function<double(int64_t, const Regime &)> costInRegime;
  /// Whether the kernel is right only in some regimes.
  bool needsRegime = false;
  /// An estimate for a thread. When a candidate spills, so would those with no more to spare.
  int spareRegisters = 0;
  /// Whether, at a value of the bucket extent, it must start on an idle card. Absent means never.
  std::function<bool(int64_t)> needsIdleCard;
  /// What `--explain` should add if it wins, such as the path that it takes.
  std::string note;
  /// Given a value of the bucket extent, how far it is from the time that memory allows, and why.
  std::function<std::string(int64_t)> describeGap;

  /// `regime` may be null, for all shapes.
  double costAt(int64_t size, const Regime *regime) const {
    return regime && costInRegime ? costInRegime(size, *regime) : cost(size);
  }
};

/// The budget of a kernel that rounds only where the op's types make it.
double roundingBudget(const Problem &problem);

struct Schedule {
  llvm::StringRef name;
  Tier tier;
  bool (*handles)(graph::OpKind op);
  /// Why it can do nothing for this problem; empty if it can.
  std::string (*whyIllegal)(const Problem &problem) = [](const Problem &) { return std::string(); };
  std::vector<Candidate> (*propose)(const Problem &problem);
  /// How far its candidates may be from the float64 oracle, as a relative L2 error.
  double (*budget)(const Problem &problem) = roundingBudget;
  /// Raise it when its kernels' speeds change: tuning records of other versions are stale.
  int version = 1;
  BucketLimits (*bucketLimitsOf)(const Problem &) = [](const Problem &) { return BucketLimits(); };
  /// They partition the problem's shapes, and the most usual comes first. There may be none.
  std::vector<Regime> (*regimesOf)(const Problem &) = [](const Problem &) {
    return std::vector<Regime>();
  };
};

/// The registry. To add a schedule, define it in its own file and list it in Schedule.cpp.
llvm::ArrayRef<const Schedule *> allSchedules();

} // namespace warpsmith::schedules
