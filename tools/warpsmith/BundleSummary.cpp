#include "tools/warpsmith/BundleSummary.h"

#include "compiler/spills/Printing.h"
#include "runtime/Json.h"
#include "support/TextTable.h"

#include <fmt/ranges.h>

#include <numeric>

namespace warpsmith::cli {

using namespace runtime;

static std::string printExprs(const Manifest &manifest, std::span<const ExprId> exprs) {
  std::vector<std::string> texts;
  for (ExprId expr : exprs)
    texts.push_back(printExpr(manifest, expr));
  return fmt::format("[{}]", fmt::join(texts, ", "));
}

/// A constant is a number, and anything else is its formula.
static std::string exprJson(const Manifest &manifest, ExprId expr) {
  std::string text = printExpr(manifest, expr);
  return manifest.exprs.constantValue(expr) ? text : jsonString(text);
}

template <typename Range, typename Print>
static std::string jsonArrayOf(const Range &items, Print print) {
  std::vector<std::string> elements;
  for (const auto &item : items)
    elements.push_back(print(item));
  return jsonArray(elements);
}

static std::string exprsJson(const Manifest &manifest, std::span<const ExprId> exprs) {
  return jsonArrayOf(exprs, [&](ExprId expr) { return exprJson(manifest, expr); });
}

static int64_t weightBytes(const Manifest &manifest) {
  int64_t bytes = 0;
  for (const Weight &weight : manifest.weights)
    bytes += byteSize(weight.type, std::accumulate(weight.shape.begin(), weight.shape.end(),
                                                   int64_t{1}, std::multiplies()));
  return bytes;
}

std::string printInterface(const Manifest &manifest) {
  TextTable table;
  for (const Symbol &symbol : manifest.symbols)
    table.add({"symbol", symbol.name, fmt::format("{}..{}", symbol.min, symbol.max)});
  for (auto [role, tensors] : {std::pair("input", &manifest.inputs), {"output", &manifest.outputs}})
    for (const Tensor &tensor : *tensors)
      table.add({role, tensor.name, nameOf(tensor.type) + printExprs(manifest, tensor.shape)});
  table.add({"weights", std::to_string(manifest.weights.size()),
             fmt::format("{} bytes", weightBytes(manifest))});
  return table.str("  ");
}

std::vector<std::string> interfaceJsonMembers(const Manifest &manifest) {
  auto symbolJson = [](const Symbol &symbol) {
    return jsonObject({{jsonMember("name", jsonString(symbol.name)),
                        jsonMember("min", std::to_string(symbol.min)),
                        jsonMember("max", std::to_string(symbol.max))}});
  };
  auto tensorJson = [&](const Tensor &tensor) {
    return jsonObject({{jsonMember("name", jsonString(tensor.name)),
                        jsonMember("type", jsonString(nameOf(tensor.type))),
                        jsonMember("shape", exprsJson(manifest, tensor.shape))}});
  };
  return {jsonMember("producer", jsonString(manifest.producer)),
          jsonMember("symbols", jsonArrayOf(manifest.symbols, symbolJson)),
          jsonMember("inputs", jsonArrayOf(manifest.inputs, tensorJson)),
          jsonMember("outputs", jsonArrayOf(manifest.outputs, tensorJson)),
          jsonMember("weight_count", std::to_string(manifest.weights.size())),
          jsonMember("weight_bytes", std::to_string(weightBytes(manifest)))};
}

static std::string printStep(const Manifest &manifest, const TargetPlan &plan, const Step &step) {
  if (const auto *clear = std::get_if<Clear>(&step))
    return fmt::format("clear {} bytes", printExpr(manifest, clear->bytes));
  const auto &launch = std::get<Launch>(step);
  const Kernel &kernel = plan.kernels[launch.kernel];
  return fmt::format("launch {}, grid {}{}{}", kernel.name, printExprs(manifest, launch.grid),
                     kernel.clusterSize > 1 ? fmt::format(", cluster {}", kernel.clusterSize) : "",
                     launch.dependent ? ", dependent" : "");
}

/// A node list can run to hundreds; the JSON has them all.
static std::string printSourceNodes(std::span<const std::string> nodes) {
  constexpr size_t most = 4;
  if (nodes.empty())
    return "";
  return fmt::format(" (from {}{})", fmt::join(nodes.first(std::min(most, nodes.size())), ", "),
                     nodes.size() > most ? fmt::format(" and {} more", nodes.size() - most) : "");
}

std::string printLaunches(const Manifest &manifest, const TargetPlan &plan, bool inFull) {
  std::string text;
  auto line = [&](int depth, const std::string &words) {
    text += std::string(2 * depth, ' ') + printable(words) + '\n';
  };
  if (inFull)
    line(1, "workspace bytes: " + printExpr(manifest, plan.workspaceBytes));
  for (int number = 0; const Operation &operation : plan.operations) {
    line(1, fmt::format("{}. {}{}", ++number, operation.name,
                        printSourceNodes(operation.sourceNodes)));
    if (!inFull)
      continue;
    bool hasChoice = operation.variants.size() > 1;
    for (const Variant &variant : operation.variants) {
      if (hasChoice)
        line(2, variant.guard == ExprId::One ? "otherwise"
                                             : "when " + printExpr(manifest, variant.guard));
      for (const Step &step : variant.steps)
        line(2 + hasChoice, printStep(manifest, plan, step));
    }
  }
  return text;
}

static std::string stepJson(const Manifest &manifest, const TargetPlan &plan, const Step &step) {
  if (const auto *clear = std::get_if<Clear>(&step))
    return jsonObject({{jsonMember("clear", exprJson(manifest, clear->bytes))}});
  const auto &launch = std::get<Launch>(step);
  const Kernel &kernel = plan.kernels[launch.kernel];
  return jsonObject({{jsonMember("launch", jsonString(kernel.name)),
                      jsonMember("grid", exprsJson(manifest, launch.grid)),
                      jsonMember("cluster", std::to_string(kernel.clusterSize)),
                      jsonMember("dependent", launch.dependent ? "true" : "false")}});
}

std::vector<std::string> launchesJsonMembers(const Manifest &manifest, const TargetPlan &plan) {
  auto variantJson = [&](const Variant &variant) {
    auto step = [&](const Step &step) { return stepJson(manifest, plan, step); };
    return jsonObject({{jsonMember("when", exprJson(manifest, variant.guard)),
                        jsonMember("steps", jsonArrayOf(variant.steps, step))}});
  };
  auto operationJson = [&](const Operation &operation) {
    return jsonObject({{jsonMember("name", jsonString(operation.name)),
                        jsonMember("source_nodes", spills::jsonStrings(operation.sourceNodes)),
                        jsonMember("variants", jsonArrayOf(operation.variants, variantJson))}});
  };
  return {jsonMember("workspace_bytes", exprJson(manifest, plan.workspaceBytes)),
          jsonMember("operations", jsonArrayOf(plan.operations, operationJson))};
}

} // namespace warpsmith::cli
