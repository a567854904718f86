// A chain of kernel launches as a CUDA graph, whose grids and arguments can be changed.

#pragma once

#include "runtime/LoadedKernels.h"

namespace warpsmith::runtime {

/// A launch with every value worked out. It borrows its arguments.
struct KernelLaunch {
  const Launch *step;
  const Operation *operation;
  size_t variant;
  std::array<unsigned, 3> grid;
  bool dependent;
  /// What the driver takes: a pointer to each argument's value, in `words` or in `maps`.
  void **arguments;
  std::span<const uint64_t> words;
  std::span<const CUtensorMap> maps;
};

/// The graph is built node by node. Capturing a stream would be shorter, but while it lasted, any
/// other thread that waited for the device would get an error.
class KernelGraph {
public:
  /// The device's context must be current, here and in the other calls.
  KernelGraph(const Device &device, const LoadedKernels &kernels,
              std::span<const KernelLaunch> launches);

  /// `launches` have the same steps as those that the graph was built from, here and in `update`.
  bool matches(std::span<const KernelLaunch> launches) const;
  /// Changes the nodes that differ, and counts them. Queued launches keep their old arguments.
  size_t update(std::span<const KernelLaunch> launches);
  /// False if the driver refuses the graph, and has queued nothing. Any other failure throws.
  bool launch(CUstream stream) const;

private:
  /// A node, and the values that the executable graph has for it.
  struct Node {
    CUgraphNode handle = nullptr;
    std::array<unsigned, 3> grid{};
    std::vector<uint64_t> words;
    std::vector<CUtensorMap> maps;

    bool matches(const KernelLaunch &launch) const;
    void assign(const KernelLaunch &launch);
  };

  const Kernel &kernelOf(const KernelLaunch &launch) const;
  CUDA_KERNEL_NODE_PARAMS parametersOf(const KernelLaunch &launch) const;
  void append(const KernelLaunch &launch);

  const Driver &driver;
  const LoadedKernels &kernels;
  /// An update names a node of `source`, so that must be kept.
  std::shared_ptr<CUgraph_st> source;
  std::shared_ptr<CUgraphExec_st> executable;
  std::vector<Node> nodes;
};

} // namespace warpsmith::runtime
