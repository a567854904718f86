// Holds the target table against ptxas, by assembling a probe for each of its claims.

#include "compiler/ptxas/Assembler.h"
#include "support/Text.h"
#include "test/unit/Helpers.h"

using namespace warpsmith;

static std::string_view probeFor(Feature feature) {
  switch (feature) {
  case Feature::CpAsync:
    return "cp.async.cg.shared.global [r0], [d], 16;";
  case Feature::LdMatrix:
    return "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {r1}, [r0];";
  case Feature::MmaSync:
    return "mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {f0,f1,f2,f3}, {r0,r1,r2,r3}, "
           "{r0,r1}, {f0,f1,f2,f3};";
  case Feature::Fp8Mma:
    return "mma.sync.aligned.m16n8k32.row.col.f32.e4m3.e4m3.f32 {f0,f1,f2,f3}, {r0,r1,r2,r3}, "
           "{r0,r1}, {f0,f1,f2,f3};";
  case Feature::Fp8Convert:
    return "cvt.rn.satfinite.e4m3x2.f32 h, f0, f1;";
  case Feature::StMatrix:
    return "stmatrix.sync.aligned.m8n8.x1.shared.b16 [r0], {r1};";
  case Feature::Tma:
    return "cp.async.bulk.tensor.1d.shared::cluster.global.mbarrier::complete_tx::bytes [r0], "
           "[d, {r1}], [r2];";
  case Feature::TmaMulticast:
    return "cp.async.bulk.tensor.1d.shared::cluster.global.mbarrier::complete_tx::bytes"
           ".multicast::cluster [r0], [d, {r1}], [r2], h;";
  case Feature::Clusters:
    return "barrier.cluster.arrive;";
  case Feature::GridDependency:
    return "griddepcontrol.wait;";
  case Feature::ElectSync:
    return "elect.sync r1|p, 0xffffffff;";
  case Feature::SetMaxNReg:
    return "setmaxnreg.dec.sync.aligned.u32 40;";
  case Feature::Wgmma:
    return "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {f0,f1,f2,f3}, d, d, 1, 1, 1, 0, 0;";
  case Feature::Fp4Convert:
    return "cvt.rn.satfinite.e2m1x2.f32 b, f0, f1;";
  case Feature::BlockScaledMma:
    return "mma.sync.aligned.m16n8k64.row.col.kind::mxf4.block_scale.f32.e2m1.e2m1.f32.ue8m0 "
           "{f0,f1,f2,f3}, {r0,r1,r2,r3}, {r0,r1}, {f0,f1,f2,f3}, r2, {0,0}, r3, {0,0};";
  case Feature::Tcgen05:
    return "tcgen05.mma.cta_group::1.kind::f16 [r0], d, d, r1, p;";
  }
  return "";
}

static std::string moduleWith(const Target &target, int version, std::string_view body,
                              std::string_view bounds = ".maxnreg 64") {
  return fmt::format(".version {}\n.target {}\n.address_size 64\n.entry probe() {} {{\n"
                     ".reg .b8 b; .reg .b16 h; .reg .b32 r<4>; .reg .f32 f<4>; .reg .b64 d; "
                     ".reg .pred p;\n{}\nret;\n}}\n",
                     formatPtxVersion(version), target.name, bounds, body);
}

/// What ptxas holds against the module: empty if it assembles with no warning or advisory.
static std::string objection(const std::string &ptx, const Target &target) {
  static const ptxas::Toolkit toolkit = ptxas::findToolkit();
  try {
    std::string log = ptxas::assemble(toolkit, ptx, target, "probe").log;
    return contains(log, "warning") || contains(log, "Advisory") ? log : "";
  } catch (const Error &error) {
    return error.what();
  }
}

/// The targets that this ptxas knows. CI must know them all.
static std::vector<Target> knownTargets() {
  std::vector<Target> known;
  for (const Target &target : allTargets())
    if (environmentValue("CI") == "true" ||
        !contains(objection(moduleWith(target, target.ptxVersion, ""), target), "too old"))
      known.push_back(target);
  return known;
}

#define EXPECT_OBJECTION(ptx, target, words)                                                       \
  EXPECT_PRED_FORMAT2(testing::IsSubstring, words, objection(ptx, target)) << (ptx)

static void probeFeatures(const Target &target) {
  std::string all;
  int version = target.ptxVersion;
  for (const FeatureInfo &info : allFeatures()) {
    int needed = std::max(target.ptxVersion, info.ptxVersion);
    if (target.has(info.feature)) {
      all += probeFor(info.feature);
      version = std::max(version, needed);
      continue;
    }
    bool isOnlySlow = info.feature == Feature::TmaMulticast && target.has(Feature::Tma);
    EXPECT_OBJECTION(moduleWith(target, needed, probeFor(info.feature)), target,
                     isOnlySlow ? "reduced performance" : " .target ");
  }
  EXPECT_EQ(objection(moduleWith(target, version, all), target), "") << target.name;
}

static void probeLimits(const Target &target) {
  auto resident = [&](int threads, int blocks) {
    return moduleWith(target, target.ptxVersion, "",
                      fmt::format(".maxntid {} .minnctapersm {}", threads, blocks));
  };
  EXPECT_EQ(objection(resident(32, target.maxBlocksPerSm), target), "");
  EXPECT_OBJECTION(resident(32, target.maxBlocksPerSm + 1), target, "out of range");
  EXPECT_EQ(objection(resident(256, target.maxThreadsPerSm / 256), target), "");
  EXPECT_OBJECTION(resident(256, target.maxThreadsPerSm / 256 + 1), target, "out of range");
  // Other targets cap static shared memory at 48 KiB, whatever a block may ask for at launch.
  if (target.suffix != Target::Suffix::Arch)
    return;
  auto shared = [&](int64_t bytes) {
    return moduleWith(target, target.ptxVersion,
                      fmt::format(".shared .b8 s[{}]; st.volatile.shared.b8 [s], b;", bytes));
  };
  EXPECT_EQ(objection(shared(target.sharedBytesPerBlock), target), "");
  EXPECT_OBJECTION(shared(target.sharedBytesPerBlock + 1), target, "too much shared data");
}

TEST(Probe, FeaturesAndLimits) {
  for (const Target &target : knownTargets()) {
    probeFeatures(target);
    probeLimits(target);
    EXPECT_NE(objection(moduleWith(target, target.ptxVersion - 1, ""), target), "") << target.name;
  }
}

TEST(Probe, WhichPtxAssemblesWhere) {
  // Every rule changes its answer between targets this close in the table.
  constexpr int neighbours = 4;
  std::vector<Target> targets = knownTargets();
  for (const Target &written : targets) {
    // With no entry to compile, ptxas answers at once.
    std::string ptx = fmt::format(".version {}\n.target {}\n", formatPtxVersion(written.ptxVersion),
                                  written.name);
    for (const Target &target : targets)
      if (std::abs(&target - &written) <= neighbours) {
        EXPECT_EQ(!contains(objection(ptx, target), "rejected"), written.assemblesFor(target))
            << written.name << " for " << target.name;
      }
  }
}
