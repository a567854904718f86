#include "arch-tables/Card.h"
#include "test/unit/Helpers.h"

using namespace warpsmith;

TEST(Target, TakesTheSpellingsPeopleType) {
  for (const char *spelling : {"sm_90a", "90a", "9.0a", "SM_90A", "sm90a", "compute_90a", " 90a "})
    EXPECT_EQ(parseTarget(spelling).name, "sm_90a") << spelling;
  EXPECT_EQ(parseTarget("12.1f").name, "sm_121f");
  for (const char *spelling : {"", "sm_", "a", "9", "90aa", "90.a", "1.20", "sm_9000", "-90"})
    EXPECT_REFUSAL(parseTarget(spelling), "malformed target");
  EXPECT_REFUSAL(parseTarget("7.5"), "unsupported target '7.5' (sm_75). The targets are sm_80, ");
  EXPECT_EQ(findTarget("sm_86a"), nullptr);
}

TEST(Target, SaysTheWayForward) {
  EXPECT_EQ(whyLacks(parseTarget("sm_90"), Feature::Wgmma),
            "wgmma on sm_90 needs sm_90a: compile with --target sm_90a");
  EXPECT_EQ(whyLacks(parseTarget("sm_121"), Feature::Tcgen05),
            "tcgen05 does not exist on sm_121, only on sm_100a, sm_100f, sm_103a, sm_103f, "
            "sm_110a, sm_110f; use "
            "block-scaled-mma on sm_121a instead (FP4 and FP8 products as block-scaled mma.sync)");
  EXPECT_TRUE(whyLacks(parseTarget("sm_120a"), Feature::Wgmma)
                  .starts_with("wgmma does not exist on sm_120a, only on sm_90a; use mma.sync"));
}

static std::string targetsWith(std::optional<int> (Target::*fit)(Capability) const,
                               Capability card) {
  std::map<int, std::string, std::greater<>> ranked;
  for (const Target &target : allTargets())
    if (std::optional<int> rank = (target.*fit)(card))
      ranked[*rank] = target.name;
  std::string names;
  for (const auto &[rank, name] : ranked)
    names += name.substr(3) + ' ';
  return names;
}

TEST(Target, RanksWhatLoadsOnACard) {
  EXPECT_EQ(targetsWith(&Target::cubinFit, {8, 9}), "89 86 80 ");
  EXPECT_EQ(targetsWith(&Target::cubinFit, {8, 7}), "87 ");
  EXPECT_EQ(targetsWith(&Target::cubinFit, {10, 3}), "103a 103f 100f 103 100 ");
  EXPECT_EQ(targetsWith(&Target::cubinFit, {12, 0}), "120a 120f 120 ");
  EXPECT_EQ(targetsWith(&Target::cubinFit, {12, 1}), "121a 121f 120f 121 120 ");
  EXPECT_EQ(targetsWith(&Target::ptxFit, {11, 0}), "110a 110f 110 103 100 90 89 87 86 80 ");
  EXPECT_EQ(bestTarget({7, 5}), nullptr);
  EXPECT_EQ(bestTarget({13, 0}), nullptr);
}

TEST(Target, CountsResidentBlocks) {
  const Target &hopper = parseTarget("sm_90a");
  EXPECT_EQ(hopper.blocksPerSm({32, 16, 0}), 32);
  EXPECT_EQ(hopper.blocksPerSm({1024, 32, 0}), 2);
  EXPECT_EQ(hopper.blocksPerSm({1024, 33, 0}), 1);
  EXPECT_EQ(hopper.blocksPerSm({1024, 65, 0}), 0);
  EXPECT_EQ(hopper.blocksPerSm({384, 168, 0}), 1);
  // Three warps fit in a scheduler's registers, so twelve in all, not the 13 of plain division.
  EXPECT_EQ(hopper.blocksPerSm({32, 152, 0}), 12);
  EXPECT_EQ(hopper.blocksPerSm({128, 32, 113 * 1024}), 2);
  EXPECT_EQ(hopper.blocksPerSm({128, 32, 113 * 1024 + 1}), 1);
  EXPECT_EQ(hopper.blocksPerSm({128, 32, 227 * 1024 + 1}), 0);
  EXPECT_EQ(hopper.blocksPerSm({2048, 16, 0}), 0);
}

TEST(Card, EveryTargetHasADefault) {
  for (const Target &target : allTargets())
    EXPECT_EQ(defaultCard(target).capability, target.capability);
  const Card &h100 = defaultCard(parseTarget("sm_90a"));
  EXPECT_NEAR(h100.smCount * h100.clockHz * h100.tensorFlopsPerClock, 989e12, 1e12);
  EXPECT_EQ(parseCard("RTX 5090").name, "rtx-5090");
  EXPECT_REFUSAL(parseCard("voodoo"), "unknown card 'voodoo'. The cards are a100, ");
}
