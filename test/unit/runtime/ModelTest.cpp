#include "runtime/Model.h"
#include "test/unit/Helpers.h"
#include "test/unit/runtime/FakeDriver.h"
#include "test/unit/runtime/Sample.h"

#include <algorithm>
#include <random>
#include <thread>

using namespace warpsmith;
using namespace warpsmith::runtime;
using Lines = std::vector<std::string>;

namespace {

struct Loading : testing::Test {
  void load(const bundle::BundleContents &contents, std::shared_ptr<Device> device) {
    bundle::writeBundle(contents, folder.path);
    model.emplace(Bundle(folder.path), std::move(device));
  }

  std::string imageFor(const Lines &targets, Capability card) {
    load(sampleBundle(targets), driver.open(card));
    return driver.images.back();
  }

  ScratchFolder folder;
  FakeDriver driver;
  std::optional<Model> model;
};

struct Running : Loading {
  void SetUp() override {
    load(sampleBundle(), driver.open());
    driver.calls.clear();
  }

  void resize(int64_t seq, int64_t past) {
    cacheShape[0] = past + seq;
    xShape[0] = yShape[0] = seq;
  }

  void run() { model->run(inputs, {&y, 1}, workspace, workspaceBytes, nullptr); }

  /// The refusal's message; it must have come before any call to the driver.
  std::string refusal() {
    std::string message = refusalOf([&] { run(); });
    EXPECT_EQ(driver.calls, Lines{});
    return message;
  }

  int64_t cacheShape[2] = {5, 8}, xShape[2] = {2, 8}, yShape[2] = {2, 8}, strides[2] = {8, 1};
  TensorRef inputs[2] = {{0x10000, ElementType::F16, cacheShape},
                         {0x2000, ElementType::F16, xShape}};
  TensorRef &cache = inputs[0], &x = inputs[1];
  TensorRef y{0x3000, ElementType::F16, yShape};
  CUdeviceptr workspace = 0x4000;
  size_t workspaceBytes = 0x1000;
};

} // namespace

TEST_F(Loading, PrefersTheBestCubinThenPortablePtx) {
  EXPECT_EQ(imageFor({"sm_80", "sm_90a", "sm_90"}, {9, 0}), "cubin sm_90a");
  EXPECT_EQ(imageFor({"sm_80", "sm_86", "sm_90"}, {8, 9}), "cubin sm_86");
  EXPECT_TRUE(model->notices().empty());
  EXPECT_EQ(imageFor({"sm_80", "sm_86", "sm_90a"}, {12, 0}), "ptx sm_86");
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "the driver compiled the PTX for sm_86",
                      model->notices()[0]);
}

TEST_F(Loading, NamesTheCardAndTargetsWhenNothingFits) {
  EXPECT_REFUSAL(imageFor({"sm_90a", "sm_120a"}, {8, 6}),
                 "Fake Card (compute capability 8.6) cannot run this bundle, which was compiled "
                 "for sm_90a, sm_120a; compile it with --target sm_86");
  EXPECT_REFUSAL(load(sampleBundle({"sm_80"}), driver.open({8, 6}, 101376)),
                 "large needs 120000 bytes of dynamic shared memory, and the card has 101376");
  EXPECT_EQ(driver.held, 0);
}

TEST_F(Loading, GivesAnOldDriverThePtxOrNamesBothVersions) {
  bundle::BundleContents contents = sampleBundle({"sm_80", "sm_90a"});
  contents.manifest.ptxasVersion = "13.2.86";
  driver.version = 12040;
  driver.tooNew = {"cubin"};
  load(contents, driver.open());
  EXPECT_EQ(driver.images.back(), "ptx sm_90a");
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "compiled the PTX for sm_90a", model->notices()[0]);
  driver.tooNew.emplace_back("ptx sm_90a");
  load(contents, driver.open());
  EXPECT_EQ(model->plan().target, "sm_80");
  driver.tooNew.emplace_back("ptx");
  EXPECT_REFUSAL(load(contents, driver.open()),
                 "driver is for CUDA 12.4, and the bundle was built with ptxas 13.2.86; install a "
                 "driver for CUDA 13.2 or later, or compile again with --ptxas");
  driver.version = 13020;
  EXPECT_THROW(load(contents, driver.open()), DeviceError);
  EXPECT_EQ(driver.held, 0);
}

TEST_F(Loading, RefusesClustersThatTheContextCannotHold) {
  bundle::BundleContents contents = sampleBundle();
  contents.manifest.targets[0].kernels[1].clusterSize = 8;
  driver.contextSms = 4;
  EXPECT_REFUSAL(load(contents, driver.open()),
                 "clusters of 8 blocks, which the 4 SMs that this context has");
  driver.contextSms = 8, driver.largestCluster = 2;
  EXPECT_REFUSAL(load(contents, driver.open()), "clusters of 8 blocks, which the 8 SMs");
  EXPECT_EQ(driver.held, 0);

  contents = sampleBundle({"sm_90a", "sm_80"});
  contents.manifest.targets[0].kernels[1].clusterSize = 8;
  load(contents, driver.open());
  EXPECT_EQ(driver.images.back(), "ptx sm_80");
}

TEST_F(Loading, AlignsWeightsAndReleasesEverything) {
  load(sampleBundle(), driver.open());
  EXPECT_EQ(driver.calls, (Lines{"allow 120000", "allocate 512", "upload 3 to 0x7000000", "wait",
                                 "upload 16 to 0x7000100", "wait"}));
  EXPECT_TRUE(FakeDriver::contextStack.empty());
  model.reset();
  EXPECT_EQ(driver.held, 0);
  EXPECT_FALSE(driver.ruinsCaptures);
  EXPECT_EQ(FakeDriver::captureMode, CU_STREAM_CAPTURE_MODE_GLOBAL);
}

TEST_F(Loading, ReleasesEverythingAfterAFailure) {
  bundle::writeBundle(sampleBundle(), folder.path);
  std::filesystem::remove(folder.path / "sm_90a" / "large.cubin");
  EXPECT_REFUSAL(Model(Bundle(folder.path), driver.open()), "large.cubin");
  EXPECT_EQ(driver.held, 0);
  EXPECT_TRUE(FakeDriver::contextStack.empty());
}

TEST_F(Loading, UsesTheCallersContext) {
  FakeDriver::contextStack = {reinterpret_cast<CUcontext>(0x200)};
  std::shared_ptr<Device> device = driver.open();
  EXPECT_EQ(driver.held, 0);
  load(sampleBundle(), device);
  EXPECT_EQ(FakeDriver::contextStack.size(), 1u);
}

TEST_F(Loading, RefusesAMalformedDeviceName) {
  for (const char *name : {"cuda:0", "-1", "0x", "simulator"})
    EXPECT_REFUSAL(Device::open(name, "sm_80", nullptr), "is not a device");
  EXPECT_THROW(Device::open("sim:sm_12", "sm_80", nullptr), DeviceError);
}

TEST_F(Running, SolvesSymbolsAndTakesTheFirstVariantThatFits) {
  EXPECT_EQ(model->outputShapes(inputs)[0], (std::vector<int64_t>{2, 8}));
  EXPECT_EQ(model->workspaceSize(inputs, std::nullopt), 288u);
  run();
  EXPECT_EQ(driver.calls,
            (Lines{"small<2>(3, 0x2000, 0x4100)", "small<2>(3, 0x7000100, 0x3000) dependent"}));
  EXPECT_TRUE(FakeDriver::contextStack.empty());
}

TEST_F(Running, ClearsEncodesAndLaunchesClusters) {
  resize(7, 1);
  run();
  EXPECT_EQ(driver.calls, (Lines{"clear 8 at 0x4000", "large<10>(1, 0x2000, 0x4100) cluster 2",
                                 "small<7>(1, 0x7000100, 0x3000) dependent"}));
}

TEST_F(Running, SizesGridsForTheContextAndRefusesAStreamThatIsTooSmall) {
  bundle::BundleContents contents = sampleBundle();
  contents.manifest.targets[0].kernels[1].clusterSize = 4;
  driver.contextSms = 8;
  load(contents, driver.open());
  driver.calls.clear();
  resize(7, 1);
  driver.streamSms = 2;
  EXPECT_REFUSAL(
      model->run(inputs, {&y, 1}, workspace, workspaceBytes, reinterpret_cast<CUstream>(0x50)),
      "the 2 SMs that this stream has");
  EXPECT_EQ(driver.calls, Lines{});
  run();
  EXPECT_EQ(driver.calls[1], "large<8>(1, 0x2000, 0x4100) cluster 4");
}

TEST_F(Running, ClearsOneBitOfASmallTensorMapOnBlackwell) {
  auto clearedBits = [&](Capability card, int64_t rowStride) {
    load(sampleBundle({"sm_80"}), driver.open(card));
    resize(9, 0);
    x.data = 0x100000, x.strides = strides, strides[0] = rowStride;
    run();
    return ~driver.lastMap.opaque[1];
  };
  EXPECT_EQ(clearedBits({10, 0}, 16), 1U << 21);
  EXPECT_EQ(clearedBits({12, 0}, 8184), 1U << 21);
  EXPECT_EQ(clearedBits({12, 0}, 8192), 0U);
  EXPECT_EQ(clearedBits({9, 0}, 16), 0U);
}

TEST_F(Running, KeepsATensorMapInsideItsBuffer) {
  bundle::BundleContents contents = sampleBundle();
  ExprTable &e = contents.manifest.exprs;
  Step &large = contents.manifest.targets[0].operations[0].variants[1].steps[1];
  // Rows of 48 bytes hold three matrices side by side, each of 8 columns.
  auto &map = std::get<TensorMap>(std::get<Launch>(large).arguments[1]);
  map.extents = {e.constant(8), e.constant(4), e.constant(12)};
  map.byteStrides = {e.constant(48), e.constant(16)};
  map.box = {8, 4, 1};
  load(contents, driver.open());
  resize(12, 0);
  run();
  EXPECT_EQ(driver.lastMap.opaque[2], 3U);
}

TEST_F(Running, EncodesWindowsInIm2colMode) {
  bundle::BundleContents contents = sampleBundle({"sm_80"});
  ExprTable &e = contents.manifest.exprs;
  Step &large = contents.manifest.targets[0].operations[0].variants[1].steps[1];
  auto &map = std::get<TensorMap>(std::get<Launch>(large).arguments[1]);
  map.extents = {e.constant(8), e.symbol(0), e.constant(100)};
  map.byteStrides = {e.constant(16), e.constant(16)};
  map.box = {8, 512};
  map.windows = {{e.constant(-1), e.constant(-10), 2}};
  load(contents, driver.open({12, 0}));
  resize(12, 0);
  run();
  EXPECT_EQ(std::ranges::count(driver.calls, "im2col [-1] to [-10] by [1, 2, 1], 512 x 8"), 1);
  EXPECT_EQ(driver.lastMap.opaque[2], 100U);
  EXPECT_EQ(~driver.lastMap.opaque[1], 1U << 21);

  // No window fits in nine pixels.
  resize(9, 0);
  run();
  EXPECT_EQ(driver.lastMap.opaque[0], 0U);

  auto validate = [&] { validateManifest(contents.manifest); };
  map.windows[0].stride = 9;
  EXPECT_REFUSAL(validate(), "a window's stride of 9, outside 1..8");
  map.windows = {{ExprId{9999}}};
  EXPECT_REFUSAL(validate(), "refers to expression 9999");
  map.windows = {{}, {}};
  EXPECT_REFUSAL(validate(), "without a window for each spatial axis");
  map.windows = {{}};
  map.box[1] = 1025;
  EXPECT_REFUSAL(validate(), "a box extent of 1025, outside 1..1024");
}

TEST_F(Running, SkipsEmptyLaunches) {
  resize(0, 0);
  cache.data = x.data = y.data = 0;
  run();
  EXPECT_EQ(driver.calls, Lines{});
}

TEST_F(Running, CopiesMisalignedTensorsThroughTheWorkspace) {
  x.data += 2, y.data += 1;
  EXPECT_EQ(model->workspaceSize(inputs, std::span(&y, 1)), 800u);
  run();
  EXPECT_EQ(driver.calls,
            (Lines{"copy 32 from 0x2002 to 0x4200", "small<2>(3, 0x4200, 0x4100)",
                   "small<2>(3, 0x7000100, 0x4300) dependent", "copy 32 from 0x4300 to 0x3001"}));
}

TEST_F(Running, IgnoresTheStrideOfAnAxisOfOne) {
  resize(1, 0);
  strides[0] = 3;
  cache.strides = x.strides = y.strides = strides;
  run();
  EXPECT_EQ(driver.calls.size(), 2u);
}

// A capture allows no allocation, no wait, and no work on another stream.
TEST_F(Running, AFirstRunOnlyQueuesWorkOnTheCallersStream) {
  resize(7, 1);
  x.data += 2, y.data += 2;
  model->run(inputs, {&y, 1}, workspace, workspaceBytes, reinterpret_cast<CUstream>(0x50));
  Lines kinds;
  for (const std::string &call : driver.calls) {
    EXPECT_TRUE(call.ends_with(" on 0x50")) << call;
    kinds.push_back(call.substr(0, call.find_first_of(" <")));
  }
  EXPECT_EQ(kinds, (Lines{"copy", "clear", "large", "small", "copy"}));
}

TEST_F(Running, ThreadsKeepToTheirOwnSizesWorkspacesAndStreams) {
  constexpr int rounds = 200;
  std::vector<std::jthread> threads;
  for (int64_t id = 1; id <= 4; ++id)
    threads.emplace_back([&, id] {
      int64_t past[2] = {2 + id, 8}, tokens[2] = {2, 8};
      TensorRef own[2] = {{cache.data, ElementType::F16, past}, {x.data, ElementType::F16, tokens}};
      for (int round = 0; round < rounds; ++round)
        model->run(own, {&y, 1}, id << 20, workspaceBytes, reinterpret_cast<CUstream>(id));
    });
  threads.clear();
  for (int id = 1; id <= 4; ++id) {
    std::string call = fmt::format("small<2>({0}, 0x2000, 0x{0}00100) on 0x{0}", id);
    EXPECT_EQ(std::ranges::count(driver.calls, call), rounds) << call;
  }
}

TEST_F(Running, RefusesTheWrongForm) {
  EXPECT_REFUSAL(model->outputShapes({inputs, 1}), "input count is 2, but 1 were given");
  y.shape = y.shape.first(1);
  EXPECT_EQ(refusal(), "output 'y' has rank 1 (shape [2]), but it must be 2");
  x.type = ElementType::BF16;
  EXPECT_EQ(refusal(), "input 'x' has type bf16, but it must be f16");
  cacheShape[0] = -1;
  EXPECT_EQ(refusal(), "input 'cache' has the impossible shape [-1, 8]");
}

TEST_F(Running, RefusesTheWrongExtents) {
  yShape[0] = 3;
  EXPECT_EQ(refusal(),
            "output 'y' has extent 3 on axis 0, but it must be 2 (seq, from axis 0 of input 'x')");
  xShape[1] = 9;
  EXPECT_EQ(refusal(), "input 'x' has extent 9 on axis 1, but it must be 8");
  resize(101, 0);
  EXPECT_EQ(refusal(), "input 'x' has extent 101 on axis 0, which makes seq = 101, but the bundle "
                       "was compiled for 0..100");
  resize(2, -1);
  EXPECT_REFUSAL(run(), "input 'cache' has extent 1 on axis 0, which makes past = -1");
}

TEST_F(Running, RefusesTheWrongStrides) {
  y.strides = strides, strides[0] = 4;
  EXPECT_EQ(refusal(), "output 'y' has shape [2, 8] and strides [4, 1], so its elements overlap");
  x.strides = strides, strides[0] = 10;
  EXPECT_EQ(refusal(), "the rows of x must be aligned: 10 (stride(x, 0)) is not a multiple of 4");
  strides[0] = 16, x.data += 2;
  EXPECT_EQ(refusal(), "input 'x' is at 0x2002, but it must be dense or aligned to 16 bytes");
  strides[1] = 2;
  EXPECT_EQ(refusal(), "input 'x' has stride 2 on axis 1, but it must be 1");
  cache.strides = strides;
  EXPECT_EQ(
      refusal(),
      "input 'cache' has shape [5, 8] and strides [16, 2], but it must be dense and row-major");
  strides[0] = -16;
  EXPECT_REFUSAL(run(), "negative or too large");
}

TEST_F(Running, RefusesOverlapUnlessDeclared) {
  y.data = cache.data + 64;
  EXPECT_EQ(refusal(), "output 'y' overlaps input 'cache'");
  y.data = workspace + 272;
  EXPECT_EQ(refusal(), "output 'y' overlaps the workspace");
  y.data = x.data + 16;
  EXPECT_REFUSAL(run(), "they need the same address and strides");
  y.data = x.data;
  run();
  EXPECT_EQ(driver.calls.size(), 2u);
}

TEST(Placement, FindsTheOverlapsThatComparingAllPairsFinds) {
  constexpr size_t count = 4;
  Manifest manifest;
  manifest.inputs.assign(count, {.type = ElementType::U8, .alignment = 1});
  manifest.outputs = manifest.inputs;
  manifest.outputs[0].mayShareInput = 0;
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    std::array<int64_t, 2 * count> sizes;
    std::vector<TensorRef> all;
    for (int64_t &size : sizes) {
      size = random() % 8;
      all.push_back({1 + random() % 100, ElementType::U8, {&size, 1}});
    }
    if (round % 2)
      all[count].data = all[0].data;
    bool clashes = false;
    for (size_t output = count; output < all.size(); ++output)
      for (size_t other = 0; other < output; ++other)
        clashes |= std::max(all[output].data, all[other].data) <
                       std::min(all[output].data + sizes[output], all[other].data + sizes[other]) &&
                   !(output == count && other == 0 && all[count].data == all[0].data);
    Placement placement(manifest, std::span(all).first(count), std::span(all).last(count), 0);
    if (clashes)
      EXPECT_REFUSAL(placement.checkAddresses(0, 0), "overlaps");
    else
      EXPECT_NO_THROW(placement.checkAddresses(0, 0));
  }
}

TEST_F(Running, RefusesBadMemory) {
  x.data = 0;
  EXPECT_EQ(refusal(), "input 'x' has elements, but its data is null");
  workspace += 16;
  EXPECT_EQ(refusal(),
            "the workspace is at 0x4010, but it must be device memory aligned to 256 bytes");
  workspaceBytes = 287;
  EXPECT_EQ(refusal(), "the workspace has 287 bytes, but these tensors need 288");
}

TEST_F(Running, LaunchesNothingIfALaterStepIsImpossible) {
  resize(2, int64_t{1} << 31);
  EXPECT_EQ(
      refusal(),
      "'first' cannot run with seq=2, past=2147483648: a 32-bit argument would be 2147483648");
  resize(7, 0);
  x.strides = strides, strides[0] = 12;
  EXPECT_REFUSAL(run(), "tensor map at 0x2000 with extents [8, 7] and byte strides [24]");
  EXPECT_EQ(driver.calls, Lines{});
}

TEST_F(Running, RefusesOverflowOnlyWhereItMatters) {
  bundle::BundleContents contents = sampleBundle();
  ExprTable &e = contents.manifest.exprs;
  Variant &large = contents.manifest.targets[0].operations[0].variants[1];
  std::get<Launch>(large.steps[1]).grid[1] = e.mul(e.symbol(0), e.constant(INT64_MAX));
  load(contents, driver.open());
  run();
  resize(5, 0);
  EXPECT_REFUSAL(run(), "seq * 9223372036854775807 overflows 64 bits");
}

TEST_F(Running, RefusesToCaptureAPlanThatReadsBack) {
  bundle::BundleContents contents = sampleBundle();
  Manifest &manifest = contents.manifest;
  manifest.targets[0].operations.push_back(
      {.name = "read", .variants = {{}}, .control = Read{uint32_t(manifest.symbols.size())}});
  manifest.symbols.push_back({"found", 0, 9, "NonZero"});
  load(contents, driver.open());
  driver.calls.clear();
  driver.capturing = CUstream();
  EXPECT_NE(refusal().find("cannot be captured"), std::string::npos);
}
