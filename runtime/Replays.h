// The CUDA graphs that a model keeps for chains of launches that repeat.
//
// Every run still works out all its grids and arguments, and a graph is launched only once its
// nodes hold exactly those. So nothing here needs to know what an address or a shape can affect.

#pragma once

#include "runtime/KernelGraph.h"

#include <list>
#include <mutex>
#include <thread>

namespace warpsmith::runtime {

/// Gets lines of text about a run. It is empty if nobody reads them.
using Log = std::function<void(const std::string &)>;

class Replays {
public:
  /// Fewer launches than this cost the host no more than a graph does.
  static constexpr size_t fewestLaunches = 4;
  static constexpr size_t mostChains = 16;
  /// An allocator tends to cycle through a few addresses. With a graph for each, none is updated.
  static constexpr size_t mostGraphsOfChain = 4;
  /// A graph takes as long to build as several runs take to launch, so a chain must earn each one.
  static constexpr size_t runsPerGraph = 3;

  /// The device and the kernels must outlive this.
  Replays(const Device &device, const LoadedKernels &kernels) : device(device), kernels(kernels) {}

  /// Queues `launches` as a graph, or returns false and queues nothing. The device's context must
  /// be current.
  bool replay(std::span<const KernelLaunch> launches, CUstream stream, const Log &log);

private:
  /// Launches of one graph never overlap, so each stream has graphs of its own.
  struct Chain {
    CUstream stream;
    /// Set only for the handle that means another stream in each thread.
    std::thread::id thread;
    std::vector<const Launch *> steps;
    size_t runs = 0;
    /// The driver could not build, update or launch a graph of these launches.
    bool isRefused = false;
    /// The last used comes first, here and in `chains`.
    std::list<KernelGraph> graphs;
  };

  std::list<Chain> borrow(std::span<const KernelLaunch> launches, CUstream stream);
  void giveBack(std::list<Chain> borrowed);
  bool prepare(Chain &chain, std::span<const KernelLaunch> launches, const Log &log) const;

  const Device &device;
  const LoadedKernels &kernels;
  std::mutex mutex;
  std::list<Chain> chains;
};

} // namespace warpsmith::runtime
