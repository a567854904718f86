#include "runtime/KernelGraph.h"

#include <cstring>

namespace warpsmith::runtime {

constexpr std::string_view building = "building a CUDA graph";

KernelGraph::KernelGraph(const Device &device, const LoadedKernels &kernels,
                         std::span<const KernelLaunch> launches)
    : driver(device.driver), kernels(kernels) {
  CUgraph empty = nullptr;
  driver.check(driver.graphCreate(&empty, 0), building);
  source = device.own(empty, driver.graphDestroy);
  for (const KernelLaunch &launch : launches)
    append(launch);
  CUgraphExec instance = nullptr;
  driver.check(driver.graphInstantiate(&instance, source.get(), 0), building);
  executable = device.own(instance, driver.graphExecDestroy);
}

const Kernel &KernelGraph::kernelOf(const KernelLaunch &launch) const {
  return kernels.choice.plan->kernels[launch.step->kernel];
}

CUDA_KERNEL_NODE_PARAMS KernelGraph::parametersOf(const KernelLaunch &launch) const {
  LaunchConfig config(kernelOf(launch), launch.grid, nullptr);
  return {.func = kernels[launch.step->kernel],
          .gridDimX = config.gridDimX,
          .gridDimY = config.gridDimY,
          .gridDimZ = config.gridDimZ,
          .blockDimX = config.blockDimX,
          .blockDimY = config.blockDimY,
          .blockDimZ = config.blockDimZ,
          .sharedMemBytes = config.sharedMemBytes,
          .kernelParams = launch.arguments};
}

void KernelGraph::append(const KernelLaunch &launch) {
  Node node;
  node.assign(launch);
  CUDA_KERNEL_NODE_PARAMS parameters = parametersOf(launch);
  driver.check(driver.graphAddKernelNode(&node.handle, source.get(), nullptr, 0, &parameters),
               building);
  LaunchConfig config(kernelOf(launch), launch.grid, nullptr);
  for (const CUlaunchAttribute &attribute : std::span(config.attrs, config.numAttrs))
    driver.check(driver.graphKernelNodeSetAttribute(node.handle, attribute.id, &attribute.value),
                 building);

  // In a graph, a dependent launch is a kind of edge.
  CUgraphEdgeData edge{};
  if (launch.dependent)
    edge = {.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
            .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
  if (!nodes.empty())
    driver.check(
        driver.graphAddDependencies(source.get(), &nodes.back().handle, &node.handle, &edge, 1),
        building);
  nodes.push_back(std::move(node));
}

bool KernelGraph::Node::matches(const KernelLaunch &launch) const {
  auto isSame = [](const CUtensorMap &a, const CUtensorMap &b) {
    return std::memcmp(a.opaque, b.opaque, sizeof a.opaque) == 0;
  };
  return grid == launch.grid && std::ranges::equal(words, launch.words) &&
         std::ranges::equal(maps, launch.maps, isSame);
}

void KernelGraph::Node::assign(const KernelLaunch &launch) {
  grid = launch.grid;
  words.assign(launch.words.begin(), launch.words.end());
  maps.assign(launch.maps.begin(), launch.maps.end());
}

bool KernelGraph::matches(std::span<const KernelLaunch> launches) const {
  return std::ranges::equal(nodes, launches, &Node::matches);
}

size_t KernelGraph::update(std::span<const KernelLaunch> launches) {
  size_t changed = 0;
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (nodes[i].matches(launches[i]))
      continue;
    CUDA_KERNEL_NODE_PARAMS parameters = parametersOf(launches[i]);
    driver.check(
        driver.graphExecKernelNodeSetParams(executable.get(), nodes[i].handle, &parameters),
        "updating a CUDA graph");
    nodes[i].assign(launches[i]);
    ++changed;
  }
  return changed;
}

bool KernelGraph::launch(CUstream stream) const {
  CUresult result = driver.graphLaunch(executable.get(), stream);
  if (result == CUDA_ERROR_OUT_OF_MEMORY || result == CUDA_ERROR_INVALID_VALUE ||
      result == CUDA_ERROR_NOT_SUPPORTED)
    return false;
  driver.check(result, "launching a CUDA graph");
  return true;
}

} // namespace warpsmith::runtime
