#include "runtime/Replays.h"

namespace warpsmith::runtime {

bool Replays::replay(std::span<const KernelLaunch> launches, CUstream stream, const Log &log) {
  // A graph's kernels run in their own context, so they would leave a green context's SMs.
  if (launches.size() < fewestLaunches || device.isCapturing(stream) || device.greenSmCount(stream))
    return false;

  std::list<Chain> borrowed = borrow(launches, stream);
  Chain &chain = borrowed.front();
  bool isReady = false;
  try {
    isReady = !chain.isRefused && prepare(chain, launches, log);
  } catch (const DeviceError &error) {
    // Nothing is queued yet, and the launches need no graph. This happens when memory is full.
    chain.isRefused = true;
    chain.graphs.clear();
    if (log)
      log(fmt::format("  no graph, as {}\n", error.what()));
  }
  if (isReady)
    chain.graphs.front().launch(stream);
  giveBack(std::move(borrowed));
  return isReady;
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
    Device::BesideCaptures beside(device);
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
