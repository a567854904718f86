#include "dialects/symbolic/Ranges.h"

#include <gtest/gtest.h>

#include <random>

namespace warpsmith {

static std::ostream &operator<<(std::ostream &os, const Dim &dim) { return os << dim.str(); }

namespace {

Dim dim(const char *text) { return Dim::parse(text).value(); }

Ranges modelRanges(llvm::ArrayRef<Dim> domain = {}) {
  Ranges ranges;
  ranges.setSymbol("batch", {1, 4});
  ranges.setSymbol("seq", {0, 1 << 20});
  return ranges.withDomain(domain);
}

TEST(Dim, PrintsItsCanonicalForm) {
  EXPECT_EQ(dim("(seq + 1)*(seq - 1) + i1 + seq*i0").str(), "seq*seq + seq*i0 + i1 - 1");
  EXPECT_EQ(dim("seq - seq").str(), "0");
  EXPECT_EQ(dim("max(seq, 3) - max(3, seq)"), 0);
  EXPECT_EQ(Dim::symbol("i0").str(), "\"i0\"");
  for (const Dim &value : {Dim::symbol("a \"b\"\\\n"), Dim::symbol("min"), Dim(INT64_MIN)})
    EXPECT_EQ(Dim::parse(value.str()), value);
}

TEST(Dim, RefusesMalformedText) {
  for (const char *text : {"", "1 +", "a b", "min(1)", "(1", "\"a", "9223372036854775808"})
    EXPECT_FALSE(Dim::parse(text)) << text;
}

TEST(Dim, CanonicalisesQuotients) {
  EXPECT_EQ(dim("floordiv(64*i0 + i1, 64)"), dim("i0 + floordiv(i1, 64)"));
  EXPECT_EQ(dim("floordiv(floordiv(i0, 4), 8)"), dim("floordiv(i0, 32)"));
  EXPECT_EQ(dim("floordiv(8*i1 + 7, 64)"), dim("floordiv(i1, 8)"));
  EXPECT_EQ(dim("floordiv(i0*(past + seq), past + seq)"), dim("i0"));
  EXPECT_EQ(dim("floordiv(128*batch*seq, 64*seq)"), dim("2*batch"));
  EXPECT_EQ(dim("floordiv(-7, 2)"), -4);
  EXPECT_EQ(mod(dim("i0"), 64) + 64 * floorDiv(dim("i0"), 64), dim("i0"));
}

TEST(Dim, SubstitutesAllAtOnce) {
  EXPECT_EQ(dim("2*i0 + floordiv(i1, 3)").substituteCoordinates({dim("3*i1"), dim("3*i0")}),
            dim("6*i1 + i0"));
  EXPECT_EQ(dim("total - seq").substituteSymbol("total", dim("past + seq")), dim("past"));
}

TEST(Dim, FindsStridesAndDivisors) {
  EXPECT_EQ(dim("64*seq*i0 + i1").strideAlong(0), dim("64*seq"));
  EXPECT_EQ(dim("i1").strideAlong(0), Dim(0));
  EXPECT_FALSE(dim("floordiv(i0, 2)").strideAlong(0));
  EXPECT_EQ(dim("24*a + 16*b").knownDivisor(), 8);
  EXPECT_EQ(dim("a*a - b*b").divideExactly(dim("a + b")), dim("a - b"));
  EXPECT_FALSE(dim("a + 1").divideExactly(dim("a")));
}

TEST(Dim, OverflowIsSticky) {
  Dim big = Dim(INT64_MAX) + 1;
  EXPECT_TRUE((big * 0).hasOverflowed());
  EXPECT_FALSE(big.getConstant());
  EXPECT_TRUE(floorDiv(INT64_MIN, -1).hasOverflowed());
  EXPECT_FALSE(dim("a*a").evaluate([](llvm::StringRef) { return INT64_MAX; }));
}

TEST(Ranges, ResolvesSliceBounds) {
  Ranges ranges = modelRanges();
  EXPECT_EQ(ranges.simplify(min(dim("seq"), INT64_MAX)), dim("seq"));
  EXPECT_EQ(ranges.simplify(max(dim("seq") + INT64_MIN, 0)), 0);
  EXPECT_EQ(ranges.simplify(dim("min(seq, 512)")), dim("min(seq, 512)"));
  EXPECT_EQ(ranges.bounds(dim("batch*seq - 1")), (Interval{-1, (4 << 20) - 1}));
  EXPECT_EQ(ranges.bounds(dim("seq*seq*seq*seq - 5")), (Interval{-5, INT64_MAX}));
}

TEST(Ranges, ReasonsAboutCoordinates) {
  Ranges ranges = modelRanges({dim("batch*seq"), dim("seq"), 64, dim("past + seq")});
  EXPECT_TRUE(ranges.provablyLess(dim("i1"), dim("seq")));
  EXPECT_FALSE(ranges.provablyLess(dim("i3"), dim("seq")));
  EXPECT_TRUE(ranges.provablyLess(dim("floordiv(i0, seq)"), dim("batch")));
  EXPECT_TRUE(ranges.provablyLess(mod(dim("i0"), dim("seq")), dim("seq")));
  EXPECT_EQ(ranges.simplify(dim("floordiv(i0*seq + i1, seq)")), dim("i0"));
  EXPECT_EQ(ranges.simplify(dim("floordiv(64*seq*i0 + 64*i1 + i2, 128*seq)")),
            dim("floordiv(i0, 2)"));
  EXPECT_EQ(ranges.simplify(dim("floordiv(i0*(past + seq) + i3, 2*(past + seq))")),
            dim("floordiv(i0, 2)"));
}

/// Builds a random expression as a Dim and, side by side, as a plain number.
struct RandomExpression {
  std::mt19937 &random;
  std::vector<std::pair<Dim, int64_t>> leaves;

  std::optional<std::pair<Dim, int64_t>> build(int depth) {
    if (depth == 0 || random() % 6 == 0) {
      int64_t constant = static_cast<int64_t>(random() % 12) - 3;
      return random() % 3 ? leaves[random() % leaves.size()] : std::pair(Dim(constant), constant);
    }
    auto lhs = build(depth - 1), rhs = build(depth - 1);
    if (!lhs || !rhs)
      return std::nullopt;
    auto [a, x] = *lhs;
    auto [b, y] = *rhs;
    switch (random() % 9) {
    case 0:
    case 1:
      return std::pair(a + b, x + y);
    case 2:
      return std::pair(a - b, x - y);
    case 3:
      return std::pair(a * b, x * y);
    case 4:
      return std::pair(min(a, b), std::min(x, y));
    case 5:
      return std::pair(max(a, b), std::max(x, y));
    }
    if (y == 0)
      return std::nullopt;
    int64_t quotient = x / y - (x % y != 0 && (x < 0) != (y < 0));
    return random() % 3 ? std::pair(floorDiv(a, b), quotient)
                        : std::pair(mod(a, b), x - y * quotient);
  }
};

TEST(Ranges, AgreesWithPlainArithmetic) {
  std::mt19937 random(1);
  Ranges ranges = modelRanges({dim("batch*seq"), dim("seq"), 4});
  for (int trial = 0; trial < 2000; ++trial) {
    int64_t batch = 1 + random() % 4, seq = 1 + random() % 6;
    int64_t at[] = {int64_t(random() % (batch * seq)), int64_t(random() % seq),
                    int64_t(random() % 4)};
    RandomExpression expression{random, {{dim("batch"), batch}, {dim("seq"), seq}}};
    for (unsigned i = 0; i < 3; ++i)
      expression.leaves.emplace_back(Dim::coordinate(i), at[i]);
    auto built = expression.build(3);
    if (!built)
      continue;
    auto [value, expected] = *built;
    SCOPED_TRACE(value.str());
    auto symbols = [&](llvm::StringRef name) { return name == "seq" ? seq : batch; };
    ASSERT_EQ(value.evaluate(symbols, at), expected);
    ASSERT_EQ(ranges.simplify(value).evaluate(symbols, at), expected);
    ASSERT_EQ(Dim::parse(value.str()), value);
    ASSERT_LE(ranges.bounds(value).lo, expected);
    ASSERT_GE(ranges.bounds(value).hi, expected);
    ASSERT_FALSE(ranges.provablyLess(value, expected));
    ASSERT_FALSE(ranges.provablyLess(expected, value));
  }
}

} // namespace
} // namespace warpsmith
