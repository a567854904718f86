#include "simulator/driver/Graphs.h"

#include "simulator/Fault.h"

#include <algorithm>

namespace warpsmith::sim {

template <typename Handle, typename Object>
static Object &find(std::map<Handle, Object> &objects, Handle handle) {
  auto found = objects.find(handle);
  if (found == objects.end())
    fault(CUDA_ERROR_INVALID_VALUE, "the graph or node was destroyed, or never existed");
  return found->second;
}

static const Function &functionOf(CUfunction handle) {
  if (!handle)
    fault(CUDA_ERROR_INVALID_VALUE, "a kernel node needs a function");
  return *reinterpret_cast<const Function *>(handle);
}

CUgraph Graphs::create(unsigned flags) {
  if (flags != 0)
    fault(CUDA_ERROR_INVALID_VALUE, "a graph's flags must be 0");
  return graphs.try_emplace(newHandle<CUgraph>()).first->first;
}

void Graphs::destroy(CUgraph graph) {
  for (CUgraphNode node : find(graphs, graph))
    nodes.erase(node);
  graphs.erase(graph);
}

void Graphs::Node::call(const Launcher &launcher) {
  std::vector<void *> pointers;
  for (const auto &parameter : functionOf(function).kernel.parameters)
    pointers.push_back(&arguments[parameter.offset]);
  config.attrs = attributes.data();
  config.numAttrs = attributes.size();
  launcher(&config, function, pointers.data());
}

/// Copies the arguments, as the caller's memory need not outlive the call. Attributes stay.
void Graphs::assign(Node &node, const CUDA_KERNEL_NODE_PARAMS &parameters) {
  const Kernel &kernel = functionOf(parameters.func).kernel;
  node.function = parameters.func;
  node.config = {parameters.gridDimX,      parameters.gridDimY,  parameters.gridDimZ,
                 parameters.blockDimX,     parameters.blockDimY, parameters.blockDimZ,
                 parameters.sharedMemBytes};
  node.arguments = inKernel(kernel.name, [&] {
    return packParameters(kernel, parameters.kernelParams, parameters.extra);
  });
}

void Graphs::validate(Node &node) {
  node.call([&](const CUlaunchConfig *config, CUfunction handle, void **arguments) {
    const Function &function = functionOf(handle);
    inKernel(function.kernel.name,
             [&] { prepareLaunch(function, *config, arguments, nullptr, memory); });
  });
}

CUgraphNode Graphs::addKernel(CUgraph graph, const CUDA_KERNEL_NODE_PARAMS &parameters) {
  Node node{newHandle<CUgraphNode>(), graph};
  assign(node, parameters);
  find(graphs, graph).push_back(node.handle);
  return nodes.emplace(node.handle, node).first->first;
}

void Graphs::setAttribute(CUgraphNode node, const CUlaunchAttribute &attribute) {
  if (attribute.id != CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION)
    fault(CUDA_ERROR_NOT_SUPPORTED, "node attribute {} is not simulated", int(attribute.id));
  std::vector<CUlaunchAttribute> &attributes = find(nodes, node).attributes;
  // The first of a kind is the one that counts.
  attributes.insert(attributes.begin(), attribute);
}

Graphs::Node &Graphs::nodeOf(CUgraph graph, CUgraphNode handle) {
  Node &node = find(nodes, handle);
  if (node.graph != graph)
    fault(CUDA_ERROR_INVALID_VALUE, "the node belongs to another graph");
  return node;
}

void Graphs::addEdge(CUgraph graph, CUgraphNode from, CUgraphNode to, const CUgraphEdgeData &data) {
  Node &first = nodeOf(graph, from), &second = nodeOf(graph, to);
  bool isProgrammatic = data.type == CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC;
  if (data.to_port != 0 || data.type > CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC ||
      std::ranges::any_of(data.reserved, std::identity()))
    fault(CUDA_ERROR_INVALID_VALUE, "an edge has an unknown type, or a field that must be 0");
  if (data.from_port > CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC)
    fault(CUDA_ERROR_NOT_SUPPORTED, "port {} is not simulated", data.from_port);
  if (isProgrammatic != (data.from_port == CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC))
    fault(CUDA_ERROR_INVALID_VALUE, "the programmatic port and type of edge need each other");
  if (first.next == to)
    fault(CUDA_ERROR_INVALID_VALUE, "the edge exists already");
  if (first.next || second.previous)
    fault(CUDA_ERROR_NOT_SUPPORTED, "a graph that branches is not simulated");
  first.next = to;
  second.previous = from;
  second.attributes.push_back(
      {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
       .value = {.programmaticStreamSerializationAllowed = isProgrammatic}});
}

CUgraphExec Graphs::instantiate(CUgraph graph, unsigned long long flags) {
  if (flags != 0)
    fault(CUDA_ERROR_NOT_SUPPORTED, "flags of instantiation are not simulated");
  const std::vector<CUgraphNode> &all = find(graphs, graph);
  auto root = std::ranges::find_if(all, [&](CUgraphNode node) { return !nodes.at(node).previous; });
  std::vector<Node> chain;
  for (CUgraphNode node = root == all.end() ? nullptr : *root; node; node = chain.back().next)
    validate(chain.emplace_back(nodes.at(node)));
  if (chain.size() != all.size())
    fault(CUDA_ERROR_NOT_SUPPORTED, "the graph has a cycle, or nodes that nothing orders");
  return executables.emplace(newHandle<CUgraphExec>(), std::move(chain)).first->first;
}

void Graphs::destroy(CUgraphExec executable) {
  find(executables, executable);
  executables.erase(executable);
}

void Graphs::update(CUgraphExec executable, CUgraphNode node,
                    const CUDA_KERNEL_NODE_PARAMS &parameters) {
  std::vector<Node> &chain = find(executables, executable);
  auto found = std::ranges::find(chain, find(nodes, node).handle, &Node::handle);
  if (found == chain.end())
    fault(CUDA_ERROR_INVALID_VALUE, "the node is not of the graph that was instantiated");
  Node updated = *found;
  assign(updated, parameters);
  validate(updated);
  *found = std::move(updated);
}

void Graphs::launch(CUgraphExec executable, const Launcher &launcher) {
  for (Node &node : find(executables, executable))
    node.call(launcher);
}

} // namespace warpsmith::sim
