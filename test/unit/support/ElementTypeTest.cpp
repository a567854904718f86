#include "support/HostTensor.h"
#include "support/NarrowFloat.h"
#include "test/unit/Helpers.h"

#include <cmath>

using namespace warpsmith;
using enum ElementType;

TEST(NarrowFloat, DecodesKnownValues) {
  EXPECT_EQ(float16.decode(0x3c00), 1);
  EXPECT_EQ(float16.decode(0x7bff), 65504);
  EXPECT_EQ(float16.decode(0x8001), -0x1p-24);
  EXPECT_EQ(float16.decode(0xfc00), -INFINITY);
  EXPECT_EQ(bfloat16.decode(0x4049), 3.140625);
  EXPECT_EQ(float8E4M3.decode(0x7e), 448);
  EXPECT_TRUE(std::isnan(float8E4M3.decode(0xff)));
  EXPECT_EQ(float8E5M2.decode(0x7b), 57344);
  EXPECT_EQ(float4E2M1.decode(0x7), 6);
  EXPECT_EQ(float4E2M1.decode(0x9), -0.5);
}

TEST(NarrowFloat, RoundsEveryIntervalToNearestEven) {
  for (NarrowFloat format : {float16, bfloat16, float8E5M2, float8E4M3, float4E2M1}) {
    uint32_t sign = 1u << (format.exponentBits + format.mantissaBits);
    for (uint32_t bits = 0; bits + 1 < sign && std::isfinite(format.decode(bits + 1)); ++bits) {
      double low = format.decode(bits), middle = (low + format.decode(bits + 1)) / 2;
      ASSERT_EQ(format.encode(-low), sign | bits);
      ASSERT_EQ(format.encode(std::nextafter(middle, 0)), bits);
      ASSERT_EQ(format.encode(middle), bits + bits % 2);
      ASSERT_EQ(format.encode(std::nextafter(middle, INFINITY)), bits + 1);
    }
  }
}

TEST(ElementType, OverflowsAsEachFormatDoes) {
  EXPECT_EQ(roundTo(F16, 65519), 65504);
  EXPECT_EQ(roundTo(F16, 65520), INFINITY);
  EXPECT_EQ(roundTo(BF16, -1e300), -INFINITY);
  EXPECT_EQ(roundTo(F8E4M3, 464), 448);
  EXPECT_TRUE(std::isnan(roundTo(F8E4M3, 465)));
  EXPECT_EQ(roundTo(F4E2M1, -100), -6);
  EXPECT_EQ(roundTo(F8E8M0, 5), 4);
  EXPECT_EQ(roundTo(I8, -1000), -128);
  EXPECT_EQ(roundTo(U8, 1000), 255);
  EXPECT_EQ(roundTo(I32, -2.9), -2);
  EXPECT_EQ(roundTo(I64, NAN), 0);
}

TEST(ElementType, PacksNibblesLowHalfFirst) {
  HostTensor tensor(I4, {3});
  tensor.set(0, -1);
  tensor.set(1, 2);
  tensor.set(2, -8);
  EXPECT_EQ(asText(tensor.bytes), "\x2f\x08");
  EXPECT_EQ(tensor.get(2), -8);
}

TEST(HostTensor, ConvertsOnlyWhatFits) {
  HostTensor integers(I64, {2}), floats(F64, {1});
  integers.set(1, 1e10);
  floats.set(0, 1e5);
  EXPECT_EQ(convert(integers, U64).get(1), 1e10);
  EXPECT_EQ(convert(floats, BF16).get(0), 99840);
  EXPECT_REFUSAL(convert(integers, I32), "element 1 is 10000000000, which does not fit in i32");
  EXPECT_REFUSAL(convert(floats, F16), "does not fit in f16");
  EXPECT_REFUSAL(convert(floats, I64), "it holds f64, which is not converted to i64");
  EXPECT_REFUSAL(HostTensor(F32, {1 << 30, 1 << 30}), "cannot have the shape");
}
