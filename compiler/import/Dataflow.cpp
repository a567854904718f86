#include "compiler/import/Dataflow.h"

#include "support/Error.h"

#include <unordered_set>

namespace warpsmith::onnx {
namespace {

using Names = std::vector<std::string_view>;

/// The names that have a value before any node runs.
std::unordered_set<std::string_view> getGivenNames(const Graph &graph) {
  std::unordered_set<std::string_view> given{""};
  for (const ValueInfo &input : graph.inputs)
    given.insert(input.name);
  for (const Tensor &tensor : graph.initializers)
    given.insert(tensor.name);
  return given;
}

Names getOuterNames(const Graph &graph);

/// A node's inputs, and what its branches and bodies read from around them.
Names getReadNames(const Node &node) {
  Names names(node.inputs.begin(), node.inputs.end());
  for (const auto &[name, attribute] : node.attributes)
    if (const auto *body = std::get_if<std::shared_ptr<const Graph>>(&attribute))
      std::ranges::copy(getOuterNames(**body), std::back_inserter(names));
  return names;
}

Names getOuterNames(const Graph &graph) {
  std::unordered_set<std::string_view> own = getGivenNames(graph);
  Names names;
  for (const Node &node : graph.nodes) {
    std::ranges::copy(getReadNames(node), std::back_inserter(names));
    own.insert(node.outputs.begin(), node.outputs.end());
  }
  for (const ValueInfo &output : graph.outputs)
    names.push_back(output.name);
  std::erase_if(names, [&](std::string_view name) { return own.contains(name); });
  return names;
}

} // namespace

void sortNodes(Graph &graph) {
  std::unordered_set<std::string_view> given = getGivenNames(graph);
  std::unordered_map<std::string_view, size_t> producers;
  for (size_t index = 0; index < graph.nodes.size(); ++index)
    for (const std::string &name : graph.nodes[index].outputs)
      if (!given.contains(name))
        producers.emplace(name, index);

  // A depth-first search, with a stack of its own since a chain of nodes may be of any length.
  enum State : uint8_t { Unseen, Waiting, Placed };
  std::vector<State> states(graph.nodes.size(), Unseen);
  std::vector<std::pair<size_t, Names>> waiting;
  std::vector<size_t> order;
  auto visit = [&](size_t index) {
    if (states[index] == Waiting)
      refuse("node '{}' depends on its own output", graph.nodes[index].name);
    if (states[index] == Unseen) {
      states[index] = Waiting;
      waiting.emplace_back(index, getReadNames(graph.nodes[index]));
    }
  };
  for (size_t root = 0; root < graph.nodes.size(); ++root)
    for (visit(root); !waiting.empty();) {
      auto &[index, names] = waiting.back();
      if (names.empty()) {
        states[index] = Placed;
        order.push_back(index);
        waiting.pop_back();
        continue;
      }
      auto producer = producers.find(names.back());
      names.pop_back();
      if (producer != producers.end())
        visit(producer->second);
    }

  std::vector<Node> sorted;
  sorted.reserve(order.size());
  for (size_t index : order)
    sorted.push_back(std::move(graph.nodes[index]));
  graph.nodes = std::move(sorted);
}

std::unordered_map<std::string_view, Use> findUses(const Graph &graph) {
  std::unordered_map<std::string_view, Use> uses;
  for (const ValueInfo &output : graph.outputs)
    uses[output.name] = {.isRead = true, .output = &output};
  for (const Node &node : graph.nodes)
    for (std::string_view name : getReadNames(node))
      uses[name].isRead = true;
  uses.erase("");
  return uses;
}

} // namespace warpsmith::onnx
