#include "compiler/ptxas/Demangle.h"
#include "compiler/ptxas/PtxDigest.h"
#include "compiler/ptxas/Report.h"
#include "support/Text.h"
#include "test/unit/Helpers.h"

using namespace warpsmith;
using namespace warpsmith::ptxas;

TEST(Report, ChargesCalleesAndTheirRemarksToEachCaller) {
  Report report = parseReport(R"(
ptxas info    : (C7511) Potential Performance Loss: wgmma.mma_async instructions are serialized due to insufficient register resources for the wgmma pipeline in the function 'helper'
ptxas info    : (C7519) warpgroup.arrive is injected in around line 12 by compiler to allow use of registers in GMMA in function 'alone'
ptxas info    : (C7519) warpgroup.arrive is injected in around line 19 by compiler to allow use of registers in GMMA in function 'alone'
ptxas info    : Compiling entry function 'caller' for 'sm_90a'
ptxas info    : Function properties for caller
    16 bytes stack frame, 8 bytes spill stores, 4 bytes spill loads
ptxas info    : Used 255 registers, used 1 barriers, 216 bytes cumulative stack size, 512 bytes smem
ptxas info    : Function properties for helper
    0 bytes stack frame, 200 bytes spill stores, 204 bytes spill loads
ptxas info    : Compiling entry function 'alone' for 'sm_90a'
ptxas info    : Function properties for alone
    256 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads
ptxas info    : Used 8 registers, 360 bytes cmem[0]
)",
                              "");
  const runtime::KernelResources &caller = report.at("caller"), &alone = report.at("alone");
  EXPECT_EQ(std::tuple(caller.registers, caller.spillStores, caller.spillLoads, caller.stack,
                       caller.staticShared),
            std::tuple(255, 208, 208, 216, 512));
  EXPECT_EQ(std::tuple(alone.registers, alone.spillStores, alone.stack), std::tuple(8, 0, 256));
  EXPECT_TRUE(hasSerializedWgmma(caller));
  EXPECT_FALSE(hasSerializedWgmma(alone));
  EXPECT_EQ(alone.remarks, std::vector<std::string>{"C7519: warpgroup.arrive is injected by "
                                                    "compiler to allow use of registers in GMMA"});
}

TEST(Report, MissingFiguresAreNotZero) {
  EXPECT_REFUSAL(parseReport("ptxas info : Compiling entry function 'k' for 'sm_80'\n"
                             "ptxas info : Used 8 registers\n",
                             ""),
                 "did not report the registers and spills of entry k");
}

static const std::string sample = R"(
.version 8.0
.target sm_90a, debug
.address_size 64
.global .u32 first;
.global .u32 second;
.global .b8 $str$1[2] = {65, 0};
.func (.param .b32 out) helper();
// .entry commented() { }
.visible .entry max(.param .u64 max_param_0) .reqntid 32, 4, 1 .pragma "nounroll";
{
  .reg .b32 %r<9>;
  .reg .pred %p<2>;
  .loc 1 5 0
$L__tmp0:
  mov.u32 %r1, %envreg1;
  mov.u32 %r2, $str$1;
$L__BB0_1:
  max.s32 %r3, %r1, %r2;
  st.global.u32 [first], %r3;
  call.uni (%r1), helper;
  @%p1 bra $L__BB0_1;
}
.func (.param .b32 out) helper() { mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 a, b, c, 7; }
.entry other() { ret; }
.file 1 "/a/b.py"
.section .debug_abbrev { .b8 1 }
)";

TEST(PtxModule, ReadsTheOutline) {
  PtxModule module(sample);
  ASSERT_EQ(module.entries().size(), 2u);
  EXPECT_EQ(module.target(), "sm_90a");
  EXPECT_EQ(module.entries()[0].threads, 128);
  EXPECT_EQ(module.entries()[1].threads, std::nullopt);
  EXPECT_EQ(module.mmaInstruction(module.entries()[0]), "mma.m16n8k16.f32.f16.f16.f32");
  EXPECT_EQ(module.mmaInstruction(module.entries()[1]), "");
}

TEST(PtxModule, ReadsAnyTruncation) {
  for (size_t size = 0; size < sample.size(); ++size) {
    PtxModule module(sample.substr(0, size));
    for (const PtxEntry &entry : module.entries())
      EXPECT_EQ(entryDigest(module, entry).size(), 64u);
  }
}

TEST(PtxModule, NamesAreReadableAndFreeOfHashes) {
  EXPECT_EQ(readableName("_ZN36_GLOBAL__N__e1a2a681_4_a_cu_09d379b92k3EPf"), "k3");
  EXPECT_EQ(readableName("_ZN2ns5scaleIjLi4EEEvPT_i"), "ns::scale<unsigned_int,4>");
  EXPECT_EQ(readableSignature("_Z4fillPKfi"), "fill(float_const*,int)");
  EXPECT_EQ(readableName("__nv_static_25__e1a2a681_4_a_cu_09d379b9__Z2k3Pf"), "k3");
  EXPECT_EQ(readableName("f"), "f");
}

static bool changesDigest(std::string_view from, std::string_view to) {
  EXPECT_TRUE(contains(sample, from)) << from;
  PtxModule before(sample), after(replaceAll(sample, from, to));
  return entryDigest(before, before.entries()[0]) != entryDigest(after, after.entries()[0]);
}

TEST(Digest, IgnoresNumberingAndTheRestOfTheModule) {
  EXPECT_FALSE(changesDigest("%r1", "%r7"));
  EXPECT_FALSE(changesDigest("%r<9>", "%r<90>"));
  EXPECT_FALSE(changesDigest("BB0_1", "BB4_9"));
  EXPECT_FALSE(changesDigest("$L__tmp0:", "/* gone */"));
  EXPECT_FALSE(changesDigest(".loc 1 5 0", ".loc 1 99 3"));
  EXPECT_FALSE(changesDigest("$str$1", "$str$6"));
  EXPECT_FALSE(changesDigest("max(.param .u64 max_", "renamed(.param .u64 renamed_"));
  EXPECT_FALSE(changesDigest("other() { ret; }", "another() { trap; }"));
}

TEST(Digest, SeesWhatTheKernelDoes) {
  EXPECT_TRUE(changesDigest("%r3, %r1, %r2", "%r3, %r1, %r1"));
  EXPECT_TRUE(changesDigest("max.s32", "min.s32"));
  EXPECT_TRUE(changesDigest("%envreg1", "%envreg2"));
  EXPECT_TRUE(changesDigest("bra $L__BB0_1", "bra $L__tmp0"));
  EXPECT_TRUE(changesDigest("[first]", "[second]"));
  EXPECT_TRUE(changesDigest("{65, 0}", "{66, 0}"));
  EXPECT_TRUE(changesDigest("c, 7", "c, 8"));
  EXPECT_TRUE(changesDigest("32, 4, 1", "32, 8, 1"));
  EXPECT_TRUE(changesDigest(".reg .b32", ".reg .f32"));
}
