#include "dialects/tile/Layout.h"

#include <gtest/gtest.h>

#include <set>

namespace warpsmith::tile {
namespace {

using Registers = llvm::SmallVector<int>;

Point elementOf(const Layout &layout, int warp, int lane, int index) {
  return layout.ofWarp(warp) + layout.ofLane(lane) + layout.ofRegister(index);
}

bool holdsEachElementOnce(const Layout &layout, Point shape) {
  std::set<std::pair<int, int>> held;
  for (int warp = 0; warp < layout.warpCount(); ++warp)
    for (int lane = 0; lane < warpSize; ++lane)
      for (int index = 0; index < layout.registerCount(); ++index)
        if (auto [row, column] = elementOf(layout, warp, lane, index);
            !held.emplace(row, column).second)
          return false;
  return layout.shape() == shape && int(held.size()) == shape.row * shape.column;
}

TEST(Layout, EqualMapsAreEqualLayouts) {
  Layout whole({{6, {0, 32}}}, {{32, {0, 1}}}, {});
  Layout inParts({{2, {0, 32}}, {1, {5, 0}}, {3, {0, 64}}}, {{4, {0, 1}}, {8, {0, 4}}}, {});
  EXPECT_EQ(whole, inParts);
  EXPECT_EQ(hash_value(whole), hash_value(inParts));
}

TEST(Layout, TilesNeedNotBePowersOfTwo) {
  EXPECT_TRUE(holdsEachElementOnce(warpgroupAccumulatorLayout({192, 176}), {192, 176}));
  EXPECT_TRUE(holdsEachElementOnce(warpAccumulatorLayout({96, 192}, {2, 4}), {96, 192}));
  EXPECT_TRUE(holdsEachElementOnce(rowMajorLayout({48, 96}, 4, 8, 4), {48, 96}));
  EXPECT_TRUE(holdsEachElementOnce(rowMajorLayout({2, 1536}, 8, 64, 4), {2, 1536}));
}

// The expected places are the PTX ISA's formulas for each instruction's fragments.

TEST(Layout, WgmmaAccumulator) {
  Layout layout = warpgroupAccumulatorLayout({64, 24});
  for (int thread = 0; thread < 128; ++thread)
    for (int i = 0, warp = thread / 32, lane = thread % 32; i < 12; ++i)
      ASSERT_EQ(elementOf(layout, warp, lane, i),
                (Point{16 * warp + lane / 4 + i / 2 % 2 * 8, i / 4 * 8 + lane % 4 * 2 + i % 2}));
}

TEST(Layout, MmaSyncOperands) {
  Layout sums = warpAccumulatorLayout({16, 16}, {1, 1});
  Layout a = leftOperandLayout(sums, 16, 2), b = rightOperandLayout(sums, 16, 2);
  Layout tf32 = leftOperandLayout(sums, 8, 1);
  for (int lane = 0; lane < warpSize; ++lane) {
    int group = lane / 4, inGroup = lane % 4;
    for (int i = 0; i < 8; ++i)
      ASSERT_EQ(elementOf(a, 0, lane, i),
                (Point{group + i / 2 % 2 * 8, inGroup * 2 + i % 2 + i / 4 * 8}));
    for (int i = 0; i < 4; ++i) {
      ASSERT_EQ(elementOf(b, 0, lane, i), (Point{group, inGroup * 2 + i % 2 + i / 2 * 8}));
      ASSERT_EQ(elementOf(tf32, 0, lane, i), (Point{group + i % 2 * 8, inGroup + i / 2 * 4}));
    }
  }
}

TEST(Layout, WarpsShareTheOperandsOfTheirRowAndColumn) {
  Layout sums = warpAccumulatorLayout({64, 128}, {2, 4});
  Layout a = leftOperandLayout(sums, 16, 2), b = rightOperandLayout(sums, 16, 2);
  EXPECT_EQ(a.shape(), (Point{64, 16}));
  EXPECT_EQ(b.shape(), (Point{128, 16}));
  for (int warp = 0; warp < 8; ++warp) {
    EXPECT_EQ(a.ofWarp(warp), (Point{sums.ofWarp(warp).row, 0}));
    EXPECT_EQ(b.ofWarp(warp), (Point{sums.ofWarp(warp).column, 0}));
  }
}

TEST(Layout, AReducedRowIsBroadcastFromItsOwnThreads) {
  Layout sums = warpgroupAccumulatorLayout({64, 16}), rows = sums.collapsed(Axis::Column);
  EXPECT_EQ(rows.shape(), (Point{64, 1}));
  EXPECT_EQ(sums.registersIn(rows), (Registers{0, 0, 1, 1, 0, 0, 1, 1}));
  EXPECT_EQ(sums.registersIn(sums.collapsed(Axis::Row)), (Registers{0, 1, 0, 1, 2, 3, 2, 3}));
}

TEST(Layout, AWindowIsSomeRegisters) {
  Layout sums = warpgroupAccumulatorLayout({64, 24}), window = sums.window({64, 8});
  EXPECT_EQ(window, warpgroupAccumulatorLayout({64, 8}));
  EXPECT_EQ(window.registersIn(sums, {0, 16}), (Registers{8, 9, 10, 11}));
  EXPECT_FALSE(window.registersIn(sums, {0, 4}));
  EXPECT_FALSE(window.registersIn(sums, {0, 24}));
  EXPECT_FALSE(rowMajorLayout({64, 8}, 4, 2, 4).registersIn(sums));
}

TEST(Layout, TransposingTurnsRunsAndSpans) {
  Layout rows = rowMajorLayout({32, 128}, 8, 8, 4), columns = rows.transposed();
  EXPECT_EQ(rows.runLength(Axis::Column), 8);
  EXPECT_EQ(columns.runLength(Axis::Column), 1);
  EXPECT_EQ(columns.runLength(Axis::Row), 8);
  EXPECT_EQ(columns.threadSpan(), (Point{64, 16}));
  EXPECT_EQ(columns.transposed(), rows);
}

} // namespace
} // namespace warpsmith::tile
