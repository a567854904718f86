// When a model builds, updates and drops its graphs. replay_test.py checks what they compute.

#include "runtime/Model.h"
#include "test/unit/Helpers.h"
#include "test/unit/runtime/FakeDriver.h"
#include "test/unit/runtime/Sample.h"

#include <thread>
#include <utility>

using namespace warpsmith;
using namespace warpsmith::runtime;

namespace {

/// A letter for each call: `n`ode, cluster `a`ttribute, `p`rogrammatic or plain `e`dge,
/// `i`nstantiation, `u`pdate, `g`raph launch and `k`ernel launch.
std::string calls;
int liveGraphs;
CUresult resultOfChanges;

CUresult note(char call, CUresult result = CUDA_SUCCESS) {
  calls += call;
  return result;
}

CUresult count(int change) {
  liveGraphs += change;
  return CUDA_SUCCESS;
}

void addGraphEntries(Driver &table) {
  table.graphCreate = [](auto...) { return count(1); };
  table.graphDestroy = [](auto) { return count(-1); };
  table.graphExecDestroy = [](auto) { return CUDA_SUCCESS; };
  table.graphAddKernelNode = [](auto...) { return note('n'); };
  table.graphKernelNodeSetAttribute = [](auto...) { return note('a'); };
  table.graphAddDependencies = [](auto, auto, auto, const CUgraphEdgeData *edge, auto) {
    return note(edge->type == CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC ? 'p' : 'e');
  };
  table.graphInstantiate = [](auto...) {
    EXPECT_EQ(FakeDriver::captureMode, CU_STREAM_CAPTURE_MODE_RELAXED);
    return note('i', resultOfChanges);
  };
  table.graphExecKernelNodeSetParams = [](auto...) { return note('u', resultOfChanges); };
  table.graphLaunch = [](auto...) {
    EXPECT_EQ(FakeDriver::captureMode, CU_STREAM_CAPTURE_MODE_RELAXED);
    return note('g');
  };
  table.launchKernelEx = [](auto...) { return note('k'); };
}

CUstream stream(size_t number) { return reinterpret_cast<CUstream>(0x100 + number); }

struct Replaying : testing::Test {
  void SetUp() override {
    calls.clear();
    resultOfChanges = CUDA_SUCCESS;
    addGraphEntries(driver.table);
    streamGetGreenCtx = std::exchange(driver.table.streamGetGreenCtx, nullptr);
    load();
  }
  void TearDown() override {
    model.reset();
    EXPECT_EQ(liveGraphs, 0);
  }

  /// Four launches. The first reads x through a tensor map, and the others write y.
  void load() {
    bundle::BundleContents contents = sampleBundle();
    std::vector<Operation> &operations = contents.manifest.targets[0].operations;
    operations.resize(4, Operation(operations.back()));
    std::get<Launch>(operations.back().variants[0].steps[0]).dependent = false;
    bundle::writeBundle(contents, folder.path);
    model.emplace(Bundle(folder.path), driver.open());
  }

  /// The calls of the last of these runs.
  std::string run(int times = 1, CUstream on = nullptr) {
    while (times-- > 0) {
      calls.clear();
      model->run(inputs, {&y, 1}, 0x4000, 0x1000, on);
    }
    return calls;
  }

  void earnAllGraphs() {
    for (size_t i = 0; i < Replays::runsPerGraph * Replays::mostGraphsOfChain; ++i) {
      y.data += 0x1000;
      run();
    }
  }

  ScratchFolder folder;
  FakeDriver driver;
  decltype(Driver::streamGetGreenCtx) streamGetGreenCtx = nullptr;
  std::optional<Model> model;
  int64_t cacheShape[2] = {9, 8}, shape[2] = {7, 8};
  TensorRef inputs[2] = {{0x10000, ElementType::F16, cacheShape},
                         {0x2000, ElementType::F16, shape}};
  TensorRef y{0x100000, ElementType::F16, shape};
};

} // namespace

TEST_F(Replaying, BuildsAGraphOnTheThirdRun) {
  EXPECT_EQ(run(2), "kkkk");
  EXPECT_EQ(run(), "nanpnpneig");
  EXPECT_EQ(run(20), "g");
  EXPECT_EQ(liveGraphs, 1);
}

TEST_F(Replaying, UpdatesOnlyTheNodesThatDiffer) {
  run(3);
  inputs[1].data += 0x100;
  EXPECT_EQ(run(), "ug");
  y.data += 0x100;
  EXPECT_EQ(run(), "uuug");
}

TEST_F(Replaying, KeepsAGraphForEachOfAFewAddresses) {
  earnAllGraphs();
  EXPECT_EQ(liveGraphs, 4);
  for (int i = 0; i < 12; ++i) {
    y.data = 0x200000 + i % 4 * 0x1000;
    EXPECT_EQ(run(), i < 4 ? "uuug" : "g");
  }
}

TEST_F(Replaying, KeepsGraphsForABoundedNumberOfStreams) {
  for (size_t i = 0; i <= Replays::mostChains; ++i) {
    EXPECT_EQ(run(1, stream(i)), "kkkk");
    EXPECT_EQ(run(3, stream(i)), "g");
  }
  EXPECT_EQ(liveGraphs, int{Replays::mostChains});
  EXPECT_EQ(run(1, stream(1)), "g");
  EXPECT_EQ(run(1, stream(0)), "kkkk");
}

TEST_F(Replaying, TellsTheThreadsOwnStreamsApart) {
  EXPECT_EQ(run(4, CU_STREAM_PER_THREAD), "g");
  std::jthread([&] { EXPECT_EQ(run(1, CU_STREAM_PER_THREAD), "kkkk"); }).join();
}

TEST_F(Replaying, LeavesACaptureItsLaunches) {
  EXPECT_EQ(run(4, stream(0)), "g");
  driver.capturing = stream(0);
  EXPECT_EQ(run(4, stream(0)), "kkkk");
}

TEST_F(Replaying, StaysInsideAPartOfTheCard) {
  driver.table.streamGetGreenCtx = streamGetGreenCtx;
  load();
  EXPECT_EQ(run(4, stream(0)), "kkkk");
  driver.contextSms = 8;
  load();
  EXPECT_EQ(run(4), "kkkk");
}

TEST_F(Replaying, LaunchesEachKernelIfTheDriverRefusesAGraph) {
  run(3);
  resultOfChanges = CUDA_ERROR_OUT_OF_MEMORY;
  y.data += 0x100;
  EXPECT_EQ(run(), "ukkkk");
  EXPECT_EQ(run(), "kkkk");
  EXPECT_EQ(run(3, stream(0)), "nanpnpneikkkk");
  EXPECT_EQ(liveGraphs, 0);
}

TEST_F(Replaying, LaunchesEachKernelWhicheverCallIsRefused) {
  auto refusing = [&](auto Driver::*entry) {
    addGraphEntries(driver.table);
    driver.table.*entry = [](auto...) { return CUDA_ERROR_NOT_SUPPORTED; };
    load();
    return run(3);
  };
  EXPECT_EQ(refusing(&Driver::graphCreate), "kkkk");
  EXPECT_EQ(refusing(&Driver::graphAddKernelNode), "kkkk");
  EXPECT_EQ(refusing(&Driver::graphKernelNodeSetAttribute), "nkkkk");
  EXPECT_EQ(refusing(&Driver::graphAddDependencies), "nankkkk");
  EXPECT_EQ(refusing(&Driver::graphLaunch), "nanpnpneikkkk");
  EXPECT_EQ(run(), "kkkk");
}

TEST_F(Replaying, DoesNotRepeatAGraphThatMayHaveRun) {
  driver.table.graphLaunch = [](auto...) { return CUDA_ERROR_ILLEGAL_ADDRESS; };
  load();
  EXPECT_THROW(run(3), DeviceError);
  EXPECT_EQ(calls, "nanpnpnei");
}
