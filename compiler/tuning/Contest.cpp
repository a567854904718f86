#include "compiler/tuning/Contest.h"

#include "runtime/Timing.h"

#include <thread>

using namespace mlir;

namespace warpsmith::tuning {
namespace {

struct Runner {
  Entry *entry;
  std::optional<runtime::TimedLoop> loop;
  double seconds = 0;
};

class Contest {
public:
  Contest(const Venue &venue, const trial::Trial &trial, const std::string &op);

  void qualify(Entry &entry);
  void time();

private:
  void attempt(Entry &entry, const std::function<void()> &work);
  void prepareLoop(Runner &runner, int iterations);
  void race(SmallVectorImpl<Runner *> &field, int rounds);

  const Venue &venue;
  const std::string &op;
  bool isSimulated;
  trial::Rig rig;
  std::deque<Runner> runners;
};

} // namespace

Contest::Contest(const Venue &venue, const trial::Trial &trial, const std::string &op)
    : venue(venue), op(op), isSimulated(venue.device->driver.executesPtx),
      rig(trial, venue.device, isSimulated ? 0 : venue.card.l2Bytes) {}

static bool stillWorks(const runtime::Device &device) try {
  device.synchronize(nullptr);
  return true;
} catch (const Error &) {
  return false;
}

/// Runs `work`, and records any fault as the entry's outcome, even one that restarts the tuner.
void Contest::attempt(Entry &entry, const std::function<void()> &work) {
  auto blame = [&](const std::string &cause) {
    entry.result.outcome = arbiter::Outcome::Faulted;
    entry.result.detail = cause;
  };
  std::string suspect = op + " " + entry.result.candidate;
  if (auto earlier = venue.watch.faults.find(suspect); earlier != venue.watch.faults.end())
    return blame(earlier->second);
  venue.watch.guard(suspect, venue.timeout, [&] {
    try {
      work();
    } catch (const Error &fault) {
      if (!stillWorks(*venue.device))
        venue.watch.abandon(fault.what());
      blame(fault.what());
      rig.uploadOperands();
    }
  });
}

void Contest::qualify(Entry &entry) {
  attempt(entry, [&] {
    std::unique_ptr<runtime::Model> &model = *entry.model;
    if (!model)
      model = rig.load(*entry.entrant);
    entry.result.detail = rig.whyWrong(*model, entry.budget);
    if (entry.result.detail.empty())
      runners.emplace_back(&entry);
    else
      entry.result.outcome = arbiter::Outcome::Wrong;
  });
}

void Contest::prepareLoop(Runner &runner, int iterations) {
  attempt(*runner.entry, [&] {
    runner.loop.emplace(*venue.device, iterations, [this, &runner](int iteration, CUstream stream) {
      rig.run(**runner.entry->model, iteration, stream);
    });
    // The first replay of a graph also uploads it.
    runner.seconds = runner.loop->replay();
  });
}

/// Times the runners in turns, so that a drifting clock affects all alike.
void Contest::race(SmallVectorImpl<Runner *> &field, int rounds) {
  DenseMap<Runner *, std::vector<double>> samples;
  auto replay = [&](Runner *runner) {
    // Rest between long kernels, or the card would reach its power limit and lower its clock.
    constexpr double longKernel = 200e-6, rest = 4;
    double seconds = runner->loop->replay();
    samples[runner].push_back(seconds);
    if (seconds > longKernel)
      std::this_thread::sleep_for(std::chrono::duration<double>(std::min(rest * seconds, 0.02)));
  };
  auto isOut = [](Runner *runner) {
    return runner->entry->result.outcome != arbiter::Outcome::Timed;
  };
  for (int round = 0; round < rounds; ++round) {
    for (Runner *runner : field)
      if (!isOut(runner))
        attempt(*runner->entry, [&] { replay(runner); });
    std::ranges::reverse(field);
  }
  llvm::erase_if(field, isOut);
  for (auto &[runner, times] : samples)
    runner->seconds = runtime::median(times);
}

void Contest::time() {
  constexpr int heats = 2, finals = 8, finalists = 5, mostIterations = 64;
  constexpr double loopSeconds = 300e-6, withinReach = 1.08;
  if (runners.empty())
    return;
  // Every runner gets the same number of iterations, as a loop's two ends cost time too.
  int copies = rig.setCount(), iterations = copies;
  if (!isSimulated) {
    prepareLoop(runners.front(), copies);
    double wanted = std::min<double>(loopSeconds / runners.front().seconds, mostIterations);
    iterations = llvm::alignTo(std::ceil(wanted), copies);
  }
  SmallVector<Runner *> field(llvm::make_pointer_range(runners));
  for (Runner *runner : field)
    prepareLoop(*runner, iterations);
  race(field, isSimulated ? 0 : heats);

  // Time the leaders again with more rounds, since the least of many noisy times is biased low.
  std::ranges::sort(field, {}, &Runner::seconds);
  SmallVector<Runner *> leaders;
  for (auto [place, runner] : llvm::enumerate(field))
    if (runner->entry->isIncumbent ||
        (place < finalists && runner->seconds < withinReach * field.front()->seconds))
      leaders.push_back(runner);
  race(leaders, isSimulated ? 0 : finals);
  double best = INFINITY;
  for (Runner *leader : leaders)
    best = std::min(best, leader->seconds);
  for (Runner *runner : field) {
    bool hasLost = !leaders.empty() && !llvm::is_contained(leaders, runner);
    double seconds = hasLost ? std::max(runner->seconds, best + 1e-9) : runner->seconds;
    runner->entry->result.nanoseconds = std::max<int64_t>(std::llround(seconds * 1e9), 1);
  }
}

void holdContest(const Venue &venue, const trial::Trial &trial, const std::string &op,
                 std::vector<Entry> &entries) {
  std::optional<Contest> contest;
  {
    auto checking = venue.effort.checking.run();
    contest.emplace(venue, trial, op);
    for (Entry &entry : entries)
      if (entry.result.outcome == arbiter::Outcome::Timed)
        contest->qualify(entry);
  }
  auto timing = venue.effort.timing.run();
  contest->time();
  contest.reset();
}

} // namespace warpsmith::tuning
