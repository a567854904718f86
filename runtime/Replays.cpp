#include "runtime/Replays.h"

namespace warpsmith::runtime {

bool Replays::replay(std::span<const KernelLaunch> launches, CUstream stream, const Log &log) {
  if (launches.size() < fewestLaunches || device.isCapturing(stream))
    return false;
  // The driver may allocate for a graph at any step, even its launch, while other streams capture.
  Device::BesideCaptures beside(device);
  // A graph's kernels run in their own context, so they would leave a green context's SMs.
  if (device.greenSmCount(stream))
    return false;

  std::list<Chain> borrowed = borrow(launches, stream);
  Chain &chain = borrowed.front();
  // Nothing is queued yet, and the launches need no graph. This happens when memory is full.
  auto giveUp = [&](std::string_view cause) {
    chain.isRefused = true;
    chain.graphs.clear();
    if (log)
      log(fmt::format("  no graph, as {}\n", cause));
  };
  bool isReady = false;
  try {
    isReady = !chain.isRefused && prepare(chain, launches, log);
  } catch (const DeviceError &error) {
    giveUp(error.what());
  }
  bool isQueued = isReady && chain.graphs.front().launch(stream);
  if (isReady && !isQueued)
    giveUp("the driver refused to launch it");
  giveBack(std::move(borrowed));
  return isQueued;
}

/// Takes the chain out of the list, or starts a new one. Graphs are not thread-safe, and a launch
/// may block, so no thread uses a listed graph and none holds the lock while it calls the driver.
std::list<Replays::Chain> Replays::borrow(std::span<const KernelLaunch> launches, CUstream stream) {
  auto thread = stream == CU_STREAM_PER_THREAD ? std::this_thread::get_id() : std::thread::id();
  std::list<Chain> borrowed;
  std::lock_guard lock(mutex);
  auto found = std::ranges::find_if(chains, [&](const Chain &chain) {
    return chain.stream == stream && chain.thread == thread &&
           std::ranges::equal(chain.steps, launches, {}, {}, &KernelLaunch::step);
  });
  if (found != chains.end()) {
    borrowed.splice(borrowed.begin(), chains, found);
    return borrowed;
  }
  Chain &chain = borrowed.emplace_back(Chain{stream, thread});
  for (const KernelLaunch &launch : launches)
    chain.steps.push_back(launch.step);
  return borrowed;
}

/// The chain that no longer fits is destroyed with `borrowed`, after the lock is released.
void Replays::giveBack(std::list<Chain> borrowed) {
  std::lock_guard lock(mutex);
  chains.splice(chains.begin(), borrowed);
  if (chains.size() > mostChains)
    borrowed.splice(borrowed.begin(), chains, std::prev(chains.end()));
}

/// Makes the chain's first graph hold `launches`, unless the chain has yet to earn a graph.
bool Replays::prepare(Chain &chain, std::span<const KernelLaunch> launches, const Log &log) const {
  std::list<KernelGraph> &graphs = chain.graphs;
  size_t earned = std::min(++chain.runs / runsPerGraph, mostGraphsOfChain), updated = 0;
  if (earned == 0)
    return false;

  auto chosen = std::ranges::find_if(graphs, [&](auto &graph) { return graph.matches(launches); });
  bool isNew = chosen == graphs.end() && graphs.size() < earned;
  if (chosen == graphs.end()) {
    if (isNew)
      graphs.emplace_back(device, kernels, launches);
    else
      updated = graphs.back().update(launches);
    chosen = std::prev(graphs.end());
  }
  graphs.splice(graphs.begin(), graphs, chosen);
  if (log)
    log(fmt::format("  {} graph of {} launches, {} updated\n", isNew ? "new" : "kept",
                    launches.size(), updated));
  return true;
}

} // namespace warpsmith::runtime
