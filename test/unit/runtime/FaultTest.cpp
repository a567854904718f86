// Who is told of a fault. The fake driver runs nothing, so the tests write the records themselves.

#include "runtime/Model.h"
#include "test/unit/Helpers.h"
#include "test/unit/runtime/FakeDriver.h"
#include "test/unit/runtime/Sample.h"

#include <bit>
#include <latch>
#include <thread>

using namespace warpsmith;
using namespace warpsmith::runtime;

namespace {

const auto first = reinterpret_cast<CUstream>(0x50), second = reinterpret_cast<CUstream>(0x60);

struct Faulting : testing::Test {
  void SetUp() override {
    bundle::BundleContents contents = sampleBundle();
    TargetPlan &plan = contents.manifest.targets[0];
    plan.checks = {{"index ", " is out of range"}, {"", " overflows f16", /*isFloat=*/true}};
    std::get<Launch>(plan.operations[1].variants[0].steps[0]).arguments[1] =
        Pointer{BufferKind::Fault};
    bundle::writeBundle(contents, folder.path);
    model.emplace(Bundle(folder.path), driver.open());
  }

  /// Gives the record that the run's kernel was passed.
  int64_t *run(CUstream stream) {
    const int64_t cache[2] = {5, 8}, x[2] = {2, 8};
    TensorRef inputs[2] = {{0x10000, ElementType::F16, cache}, {0x2000, ElementType::F16, x}};
    TensorRef y{0x3000, ElementType::F16, x};
    model->run(inputs, {&y, 1}, 0x4000, 0x1000, stream);
    return reinterpret_cast<int64_t *>(FakeDriver::lastAddress);
  }

  static void fault(int64_t *record, int64_t value, int64_t check = 1) {
    record[1] = value;
    record[0] = check;
  }

  /// The fault's message, or nothing.
  static std::string told(const std::function<void()> &call) {
    try {
      call();
      return "";
    } catch (const FaultError &error) {
      return error.what();
    }
  }
  std::string wait(CUstream stream) {
    return told([&] { model->synchronize(stream); });
  }
  std::string query(CUstream stream) {
    return told([&] { model->raiseFault(stream); });
  }

  ScratchFolder folder;
  FakeDriver driver;
  std::optional<Model> model;
};

} // namespace

TEST_F(Faulting, IsRaisedOnceWithItsValue) {
  fault(run(nullptr), -7);
  EXPECT_EQ(wait(CU_STREAM_LEGACY), "index -7 is out of range");
  EXPECT_EQ(wait(nullptr), "");
  fault(run(nullptr), std::bit_cast<int64_t>(double{70000.1F}), 2);
  EXPECT_EQ(query(nullptr), "70000.1 overflows f16");
  EXPECT_EQ(query(nullptr), "");
  fault(run(nullptr), 0, 3);
  EXPECT_EQ(wait(nullptr), "a kernel failed check 3, which the manifest does not list");
  model.reset();
  EXPECT_EQ(driver.held, 0);
}

TEST_F(Faulting, RunsAndQueriesNeitherAllocateNorWait) {
  driver.calls.clear();
  int held = driver.held;
  fault(run(first), 1);
  EXPECT_NE(query(first), "");
  EXPECT_EQ(driver.calls.size(), 2U);
  EXPECT_EQ(driver.held, held);
}

TEST_F(Faulting, StaysWithItsStream) {
  fault(run(first), 1);
  run(second);
  EXPECT_EQ(wait(second), "");
  EXPECT_EQ(query(second), "index 1 is out of range (in a run on another stream)");
  EXPECT_EQ(query(second), "");
  EXPECT_EQ(wait(first), "index 1 is out of range");
}

TEST_F(Faulting, StaysWithItsThread) {
  fault(run(first), 1);
  std::jthread([&] {
    fault(run(second), 2);
    EXPECT_EQ(wait(second), "index 2 is out of range");
    EXPECT_EQ(query(second), "");
    EXPECT_EQ(wait(first), "index 1 is out of range (in a run of another thread)");
    EXPECT_EQ(wait(first), "");
  }).join();
  EXPECT_EQ(wait(first), "index 1 is out of range");
}

TEST_F(Faulting, InAGraphReachesEveryThreadThatCouldHaveReplayedIt) {
  driver.capturing = first;
  int64_t *record = run(first);
  EXPECT_EQ(wait(second), "");
  std::string message =
      "index 4 is out of range (in a replayed CUDA graph, on any thread or stream)";
  std::latch isRaised(1);
  std::jthread replayer([&] {
    isRaised.wait();
    EXPECT_EQ(wait(nullptr), message);
    EXPECT_EQ(wait(nullptr), "");
  });
  fault(record, 4);
  EXPECT_EQ(wait(second), message);
  EXPECT_EQ(query(first), "");
  isRaised.count_down();
  replayer.join();
  std::jthread([&] { EXPECT_EQ(wait(nullptr), ""); }).join();
  fault(record, 4);
  EXPECT_EQ(query(nullptr), message);
}

TEST_F(Faulting, IsReportedWhenTheRecordsRunOut) {
  int64_t *record = nullptr;
  for (uintptr_t stream = 0x1000; stream < 0x2000; ++stream)
    record = run(reinterpret_cast<CUstream>(stream));
  fault(record, 5);
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "index 5", wait(reinterpret_cast<CUstream>(0x1fff)));
}

TEST_F(Faulting, ThreadsThatNeverWaitLeaveTheirRecordsToOthers) {
  for (int thread = 0; thread < 1100; ++thread)
    std::jthread([&] { run(nullptr); }).join();
  fault(run(nullptr), 6);
  EXPECT_EQ(wait(nullptr), "index 6 is out of range");
}
