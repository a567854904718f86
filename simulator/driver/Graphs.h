// CUDA graphs whose nodes are kernels, with the rules that the driver's documentation gives them.

#pragma once

#include "simulator/driver/LaunchRules.h"

#include <functional>
#include <map>

namespace warpsmith::sim {

/// Handles are never reused, so one that was destroyed is a fault. Only a graph whose nodes form a
/// single chain can be instantiated, which makes a missing edge a fault too.
class Graphs {
public:
  /// Gets each node as the arguments of cuLaunchKernelEx.
  using Launcher = std::function<void(const CUlaunchConfig *, CUfunction, void **)>;

  explicit Graphs(GlobalMemory &memory) : memory(memory) {}

  CUgraph create(unsigned flags);
  void destroy(CUgraph graph);
  CUgraphNode addKernel(CUgraph graph, const CUDA_KERNEL_NODE_PARAMS &parameters);
  void setAttribute(CUgraphNode node, const CUlaunchAttribute &attribute);
  void addEdge(CUgraph graph, CUgraphNode from, CUgraphNode to, const CUgraphEdgeData &data);

  /// Later changes to `graph` do not reach the result, nor the other way round.
  CUgraphExec instantiate(CUgraph graph, unsigned long long flags);
  void destroy(CUgraphExec executable);
  void update(CUgraphExec executable, CUgraphNode node, const CUDA_KERNEL_NODE_PARAMS &parameters);
  void launch(CUgraphExec executable, const Launcher &launcher);

private:
  struct Node {
    CUgraphNode handle;
    CUgraph graph;
    CUfunction function = nullptr;
    CUlaunchConfig config{};
    /// An edge that allows a dependent launch is kept as that launch's attribute.
    std::vector<CUlaunchAttribute> attributes;
    std::vector<std::byte> arguments;
    CUgraphNode previous = nullptr, next = nullptr;

    void call(const Launcher &launcher);
  };

  template <typename Handle>
  Handle newHandle() {
    return reinterpret_cast<Handle>(++handles);
  }
  Node &nodeOf(CUgraph graph, CUgraphNode node);
  void assign(Node &node, const CUDA_KERNEL_NODE_PARAMS &parameters);
  void validate(Node &node);

  GlobalMemory &memory;
  uintptr_t handles = 0;
  std::map<CUgraphNode, Node> nodes;
  std::map<CUgraph, std::vector<CUgraphNode>> graphs;
  /// The nodes are in the order of their chain.
  std::map<CUgraphExec, std::vector<Node>> executables;
};

} // namespace warpsmith::sim
