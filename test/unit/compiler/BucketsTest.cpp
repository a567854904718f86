#include "compiler/arbiter/Buckets.h"

#include <gtest/gtest.h>

#include <set>

namespace warpsmith::arbiter {
namespace {

using schedules::Candidate;

Candidate costing(double seconds) {
  return {.cost = [seconds](int64_t) { return seconds; }};
}

/// Best at `size`, and worse by the factor by which the extent misses that.
Candidate bestAt(double size) {
  return {.cost = [size](int64_t extent) { return std::max(extent / size, size / extent); }};
}

llvm::SmallVector<Bucket> choose(const std::vector<Candidate> &candidates, Interval range) {
  return chooseBuckets(llvm::to_vector(llvm::make_pointer_range(candidates)), range);
}

/// The candidate that runs `extent`, which exactly one must.
size_t runs(llvm::ArrayRef<Bucket> buckets, int64_t extent) {
  std::vector<size_t> found;
  for (const Bucket &bucket : buckets)
    for (const Sizes &sizes : bucket.sizes)
      if (sizes.range.lo <= extent && extent <= sizes.range.hi &&
          (extent % sizes.divisor == 0) == sizes.multiples)
        found.push_back(bucket.candidate);
  EXPECT_EQ(found.size(), 1u) << "for " << extent;
  return found.at(0);
}

TEST(Buckets, AFixedExtentTakesItsCheapestCandidate) {
  auto buckets = choose({bestAt(8), bestAt(100), bestAt(1e6)}, {90, 90});
  EXPECT_EQ(buckets.size(), 1u);
  EXPECT_EQ(runs(buckets, 90), 1u);
  EXPECT_EQ(runs(choose({bestAt(32768), bestAt(1e6)}, {900000, 900000}), 900000), 1u);
}

TEST(Buckets, EachRegimeTakesTheCandidatesThatAreRightInIt) {
  const schedules::Regime regimes[2];
  Candidate general = costing(2), special = costing(1);
  special.shortest = 9;
  special.costInRegime = [&](int64_t, const schedules::Regime &regime) {
    return &regime == &regimes[1] ? 1 : INFINITY;
  };
  auto buckets = chooseBuckets({&general, &special}, {1, 100}, {}, regimes);
  ASSERT_EQ(buckets.size(), 2u);
  llvm::SmallVector<Sizes> ofGeneral{{{{1, 100}}, &regimes[0]}, {{{1, 8}}, &regimes[1]}};
  llvm::SmallVector<Sizes> ofSpecial{{{{9, 100}}, &regimes[1]}};
  EXPECT_EQ(buckets[0].sizes, ofGeneral);
  EXPECT_EQ(buckets[1].sizes, ofSpecial);
}

TEST(Buckets, AFewShareOutTheWholeRangeInOrder) {
  std::vector<Candidate> candidates;
  for (int size = 1; size <= 1 << 15; size *= 2)
    candidates.push_back(bestAt(size));
  auto buckets = choose(candidates, {0, 1 << 20});
  EXPECT_EQ(buckets.size(), schedules::BucketLimits().mostKernels);
  for (int64_t extent = 0; extent < 40000; ++extent)
    ASSERT_LE(runs(buckets, extent), runs(buckets, extent + 1));
  EXPECT_EQ(runs(buckets, 1 << 20), buckets.back().candidate);
}

TEST(Buckets, LargeSizesAreToldApartUpToTheSparseOnes) {
  Candidate small = bestAt(40000), large = bestAt(100000);
  auto buckets = chooseBuckets({&small, &large}, {1, 1 << 30},
                               {.largestSample = 1 << 19, .sparseSizes = 1 << 19});
  EXPECT_EQ(runs(buckets, 62000), 0u);
  EXPECT_EQ(runs(buckets, 64000), 1u);
}

TEST(Buckets, OneLargeLossIsWorthAKernel) {
  // Of some 35 samples, this gains 15% at one: under 0.5% on average.
  Candidate specialist{.cost = [](int64_t extent) { return extent == 256 ? 0.85 : 2; }};
  EXPECT_EQ(runs(choose({costing(1), specialist}, {1, 1 << 15}), 256), 1u);
}

TEST(Buckets, TheBestAreFoundAmongThousands) {
  std::vector<Candidate> candidates(2000, costing(1e6));
  candidates[700] = bestAt(8);
  candidates[1900] = bestAt(4096);
  auto buckets = choose(candidates, {1, 4096});
  EXPECT_EQ(runs(buckets, 8), 700u);
  EXPECT_EQ(runs(buckets, 4096), 1900u);
}

TEST(Buckets, ASlightGainIsNotWorthAKernel) {
  Candidate slightlyBetter = costing(0.999);
  slightlyBetter.longest = 64;
  auto buckets = choose({slightlyBetter, costing(1)}, {1, 4096});
  EXPECT_EQ(buckets.size(), 1u);
  EXPECT_EQ(runs(buckets, 1), 1u);
}

TEST(Buckets, NoCandidateRunsASizeThatItCannot) {
  Candidate brief = costing(1), vectors = costing(2);
  brief.longest = 100;
  vectors.multipleOf = 8;
  auto buckets = choose({brief, vectors, costing(4)}, {0, 1000});
  std::set<size_t> used;
  for (int64_t extent = 0; extent <= 1000; ++extent) {
    size_t candidate = runs(buckets, extent);
    used.insert(candidate);
    ASSERT_TRUE(candidate != 0 || extent <= 100) << extent;
    ASSERT_TRUE(candidate != 1 || extent % 8 == 0) << extent;
  }
  EXPECT_EQ(used.size(), 3u);
}

TEST(Buckets, NoneIfTheRangeCannotBeCovered) {
  Candidate brief = costing(1), vectors = costing(1);
  brief.longest = 100;
  vectors.multipleOf = 8;
  EXPECT_TRUE(choose({}, {1, 1}).empty());
  EXPECT_TRUE(choose({brief, vectors}, {1, 101}).empty());
  EXPECT_FALSE(choose({brief}, {1, 100}).empty());
}

} // namespace
} // namespace warpsmith::arbiter
