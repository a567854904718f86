#include "simulator/machine/Cluster.h"

#include "simulator/Fault.h"

#include <ctime>
#include <fmt/ranges.h>

namespace warpsmith::sim {

static constexpr uint32_t maxIdlePolls = 64, maxIdleIterations = 1 << 24;

static double threadSeconds() {
  timespec now;
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return now.tv_sec + now.tv_nsec * 1e-9;
}

Cluster::Cluster(const Launch &launch, uint64_t index, Arena &arena)
    : launch(launch), position(unflatten(index, launch.clustersInGrid())),
      random(Random(launch.seed).below(UINT64_MAX) + index) {
  for (unsigned rank = 0; rank < ptx::volume(launch.cluster); ++rank) {
    Extent inGrid = unflatten(rank, launch.cluster);
    for (int axis = 0; axis < 3; ++axis)
      inGrid[axis] += position[axis] * launch.cluster[axis];
    blocks.push_back(std::make_unique<Block>(*this, rank, inGrid, arena));
    for (Warp &warp : blocks.back()->warps)
      warps.push_back(&warp);
  }
}

void Cluster::run() {
  while (std::ranges::any_of(warps, &Warp::liveLanes))
    if (!runReadyWarps() && !completeOneOperation() && !retryPolls())
      reportDeadlock();
}

bool Cluster::runReadyWarps() {
  candidates.clear();
  std::ranges::copy_if(warps, std::back_inserter(candidates), &Warp::wake);
  for (size_t left = candidates.size(); left > 0; --left) {
    std::swap(candidates[random.below(left)], candidates[left - 1]);
    candidates[left - 1]->run();
  }
  return !candidates.empty();
}

bool Cluster::completeOneOperation() {
  candidates.clear();
  std::ranges::copy_if(warps, std::back_inserter(candidates), &Warp::isHeldBack);
  std::vector<const MBarrier *> polled;
  for (const Warp *warp : warps)
    warp->listPolled(polled);
  std::vector<size_t> awaited;
  for (size_t i = 0; i < deliveries.size(); ++i)
    if (std::ranges::count(polled, deliveries[i].barrier))
      awaited.push_back(i);

  if (size_t choices = candidates.size() + awaited.size()) {
    size_t choice = random.below(choices);
    if (choice < candidates.size())
      candidates[choice]->release();
    else
      deliver(awaited[choice - candidates.size()]);
    return true;
  }
  if (deliveries.empty())
    return false;
  deliver(0);
  return true;
}

void Cluster::deliver(size_t index) {
  Delivery delivery = std::move(deliveries[index]);
  deliveries.erase(deliveries.begin() + index);
  try {
    delivery.complete();
  } catch (const Fault &cause) {
    fault(cause.code, "completing the {} issued at PTX line {} in {}: {}", delivery.what,
          delivery.line, delivery.destination->describe(), cause.what());
  }
  noteProgress();
}

bool Cluster::retryPolls() {
  return ++idlePolls <= maxIdlePolls && std::ranges::count_if(warps, &Warp::abandonPolls) > 0;
}

void Cluster::noteIterations(uint32_t count) {
  if ((idleIterations += count) > maxIdleIterations)
    fault(CUDA_ERROR_LAUNCH_TIMEOUT,
          "endless loop: {} iterations in which no warp reached a barrier or exited",
          maxIdleIterations);
  if (std::isinf(launch.mostSeconds))
    return;
  double now = threadSeconds();
  loopingSince = std::min(loopingSince, now);
  if (now - loopingSince > launch.mostSeconds)
    fault(CUDA_ERROR_LAUNCH_TIMEOUT, "endless loop: it had not ended after {:.0f} s",
          launch.mostSeconds);
}

void Cluster::reportDeadlock() const {
  std::string report;
  for (const auto &block : blocks) {
    std::map<std::string, std::vector<unsigned>> warpsByWait;
    for (const Warp &warp : block->warps) {
      for (const std::string &wait : warp.describeWaits())
        warpsByWait[wait].push_back(warp.index);
      if (!warp.liveLanes())
        warpsByWait["has exited"].push_back(warp.index);
    }
    for (const auto &[wait, indices] : warpsByWait)
      report +=
          fmt::format("\n  {}, warp {}: {}", block->describe(), fmt::join(indices, ", "), wait);
  }
  fault(CUDA_ERROR_LAUNCH_TIMEOUT, "deadlock{}", report);
}

} // namespace warpsmith::sim
