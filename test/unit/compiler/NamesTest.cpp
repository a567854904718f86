#include "compiler/ptxas/Demangle.h"
#include "compiler/spills/DisplayNames.h"
#include "compiler/spills/StableNames.h"
#include "compiler/spills/Triton.h"
#include "test/unit/Helpers.h"

using namespace warpsmith;
using namespace warpsmith::spills;

TEST(StableNames, DropVersionsArchitecturesAndHashes) {
  EXPECT_EQ(withoutBuildNamespaces("cub::CUB_300001_SM_800_900::k<cuda::std::__4::plus<void>,"
                                   "thrust::THRUST_200802_SM_860_NS::ptr,cub::_V_300200_SM_900::P,"
                                   "_INTERNAL_1f_4_a_cu_2e::T>"),
            "cub::k<cuda::std::plus<void>,thrust::ptr,cub::P,T>");
  EXPECT_EQ(withoutBuildNamespaces("CUB_tools::MY_CUB_1::__detail::k"),
            "CUB_tools::MY_CUB_1::__detail::k");
}

TEST(StableNames, LambdasLoseTheirNumbersAndTheirFunctionsParameters) {
  EXPECT_EQ(withPlainLambdas("each<A::f(float*,void(*)(int))const::{lambda(int)#12}>"),
            "each<A::f::lambda(int)>");
  EXPECT_EQ(withPlainLambdas("each<f(int)::{lambda()#1}::operator()()const::{lambda(int)#2}>"),
            "each<f::lambda()::operator()::lambda(int)>");
  EXPECT_EQ(withPlainLambdas("each<f(int)::'lambda0'(int)>"), "each<f::lambda(int)>");
}

TEST(StableNames, VeryLongSymbolsAreDemangledToo) {
  std::string symbol = "_Z1kIJ", name = "k<";
  for (int i = 0; i < 400; ++i) {
    symbol += fmt::format("Li{}E", i);
    name += fmt::format("{}{}", i, i == 399 ? '>' : ',');
  }
  EXPECT_EQ(ptxas::readableName(symbol + "EEvv"), name);
}

TEST(DisplayNames, LongOnesStayApartAndCanBeAskedFor) {
  auto name = [](int middle) {
    return fmt::format("lib::detail::gemm<lib::Shape<lib::Int<{}>>,{}>", middle,
                       std::string(90, 'x'));
  };
  EXPECT_EQ(shortened("ns::k<4>"), "ns::k<4>");
  EXPECT_TRUE(shortened(name(1)).starts_with("gemm<Shape<Int<"));
  EXPECT_LE(shortened(name(1)).size(), 72u);
  KernelFilter filter{{shortened(name(1))}};
  EXPECT_TRUE(filter.matches(name(1)));
  EXPECT_FALSE(filter.matches(name(2)));
}

TEST(DisplayNames, PatternsMatchAnyPart) {
  EXPECT_TRUE(KernelFilter{{"mm[*w4"}}.matches("mm[f16,w4,s3]"));
  EXPECT_FALSE(KernelFilter{{"w4*mm"}}.matches("mm[f16,w4,s3]"));
  EXPECT_TRUE((KernelFilter{{"none", "_Z1k"}}.matches("k", "_Z1kv")));
}

TEST(Triton, WithoutAProductTheTileIsTheLargestTensor) {
  EXPECT_EQ(readTritonIr("tt.func public @k(%x: !tt.ptr<bf16>, %y: !tt.ptr<bf16>, %n: i32) {\n"
                         "%0 = a : tensor<8xi32>\n%1 = b : tensor<8x128x!tt.ptr<bf16>>\n")
                .summary,
            "bf16,8x128");
}
