// Which nodes of an ONNX graph read what.

#pragma once

#include "compiler/import/Onnx.h"

#include <unordered_map>

namespace warpsmith::onnx {

/// Moves nodes in front of those that read their outputs, since converters append the nodes that
/// they add. A graph that is in order stays as it is. Refuses a cycle.
void sortNodes(Graph &graph);

/// What a graph does with one of its values.
struct Use {
  bool isRead = false;
  /// Its declaration, if it is an output of the graph.
  const ValueInfo *output = nullptr;
};

/// By name. The result refers to `graph`.
std::unordered_map<std::string_view, Use> findUses(const Graph &graph);

} // namespace warpsmith::onnx
