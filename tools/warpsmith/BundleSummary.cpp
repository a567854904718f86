#include "tools/warpsmith/BundleSummary.h"

#include "runtime/Safetensors.h"
#include "support/TextTable.h"

#include <fmt/ranges.h>

namespace warpsmith::cli {

using namespace runtime;
using report::Json, report::Object;

static std::string printExprs(const Manifest &manifest, std::span<const ExprId> exprs) {
  std::vector<std::string> texts;
  for (ExprId expr : exprs)
    texts.push_back(printExpr(manifest, expr));
  return fmt::format("[{}]", fmt::join(texts, ", "));
}

/// A constant is a number, and anything else is its formula.
static Json exprJson(const Manifest &manifest, ExprId expr) {
  std::optional<int64_t> value = manifest.exprs.constantValue(expr);
  return value ? Json(*value) : Json(printExpr(manifest, expr));
}

static Json exprsJson(const Manifest &manifest, std::span<const ExprId> exprs) {
  return Json::arrayOf(exprs, [&](ExprId expr) { return exprJson(manifest, expr); });
}

static int64_t weightBytes(const Manifest &manifest) {
  int64_t bytes = 0;
  for (const Weight &weight : manifest.weights)
    bytes += byteSize(weight);
  return bytes;
}

std::string printInterface(const Manifest &manifest) {
  TextTable table;
  for (const Symbol &symbol : manifest.symbols)
    table.add(
        {"symbol", symbol.name,
         fmt::format("{}..{}{}", symbol.min, symbol.max, symbol.setBy ? ", set by the run" : "")});
  for (auto [role, tensors] : {std::pair("input", &manifest.inputs), {"output", &manifest.outputs}})
    for (const Tensor &tensor : *tensors)
      table.add({role, tensor.name, nameOf(tensor.type) + printExprs(manifest, tensor.shape)});
  table.add({"weights", std::to_string(manifest.weights.size()),
             fmt::format("{} bytes", weightBytes(manifest))});
  std::string text = table.str("  ");
  if (manifest.targets.front().readsBack())
    text += "  reads values back from the device, so a run cannot be captured in a CUDA graph\n";
  if (needsAllocator(manifest, manifest.targets.front()))
    text += "  finds sizes as it runs, so a C program must call ws_run_allocating\n";
  return text;
}

Object interfaceJson(const Manifest &manifest) {
  auto symbol = [](const Symbol &each) {
    return Object{{"name", each.name}, {"min", each.min}, {"max", each.max}};
  };
  auto tensor = [&](const Tensor &each) {
    return Object{{"name", each.name},
                  {"type", nameOf(each.type)},
                  {"shape", exprsJson(manifest, each.shape)}};
  };
  return {{"producer", manifest.producer},
          {"symbols", Json::arrayOf(manifest.symbols, symbol)},
          {"inputs", Json::arrayOf(manifest.inputs, tensor)},
          {"outputs", Json::arrayOf(manifest.outputs, tensor)},
          {"reads_back", manifest.targets.front().readsBack()},
          {"needs_allocator", needsAllocator(manifest, manifest.targets.front())},
          {"weight_count", manifest.weights.size()},
          {"weight_bytes", weightBytes(manifest)}};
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

static std::string printControl(const Manifest &manifest, const Control &control) {
  const std::string &symbol = manifest.symbols[symbolOf(control)].name;
  const auto *loop = std::get_if<Loop>(&control);
  if (!loop)
    return fmt::format("read {} back from the device", symbol);
  return fmt::format("repeat the next {} for {} below {}{}", counted(loop->length, "operation"),
                     symbol, printExpr(manifest, loop->count),
                     loop->condition ? ", while a condition that is read back holds" : "");
}

std::string printLaunches(const Manifest &manifest, const TargetPlan &plan, bool inFull) {
  std::string text;
  auto line = [&](int depth, const std::string &words) { text += printableLine(depth, words); };
  if (inFull)
    line(1, "workspace bytes: " + printExpr(manifest, plan.workspaceBytes));
  for (int number = 0; const Operation &operation : plan.operations) {
    line(1, fmt::format("{}. {}{}", ++number, operation.name,
                        printSourceNodes(operation.sourceNodes)));
    if (operation.control)
      line(2, printControl(manifest, *operation.control));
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

static Object stepJson(const Manifest &manifest, const TargetPlan &plan, const Step &step) {
  if (const auto *clear = std::get_if<Clear>(&step))
    return {{"clear", exprJson(manifest, clear->bytes)}};
  const auto &launch = std::get<Launch>(step);
  const Kernel &kernel = plan.kernels[launch.kernel];
  return {{"launch", kernel.name},
          {"grid", exprsJson(manifest, launch.grid)},
          {"cluster", kernel.clusterSize},
          {"dependent", launch.dependent}};
}

Object launchesJson(const Manifest &manifest, const TargetPlan &plan) {
  auto step = [&](const Step &each) { return stepJson(manifest, plan, each); };
  auto variant = [&](const Variant &each) {
    return Object{{"when", exprJson(manifest, each.guard)},
                  {"steps", Json::arrayOf(each.steps, step)}};
  };
  auto operation = [&](const Operation &each) {
    Object members{{"name", each.name},
                   {"source_nodes", each.sourceNodes},
                   {"variants", Json::arrayOf(each.variants, variant)}};
    return each.control ? members + Object{{"control", printControl(manifest, *each.control)}}
                        : members;
  };
  return {{"workspace_bytes", exprJson(manifest, plan.workspaceBytes)},
          {"operations", Json::arrayOf(plan.operations, operation)}};
}

static int mostLaunches(const TargetPlan &plan) {
  auto isLaunch = [](const Step &step) { return std::holds_alternative<Launch>(step); };
  int total = 0;
  for (const Operation &operation : plan.operations) {
    int most = 0;
    for (const Variant &variant : operation.variants)
      most = std::max<int>(most, std::ranges::count_if(variant.steps, isLaunch));
    total += most;
  }
  return total;
}

void printCompiled(const Manifest &manifest, const std::string &output) {
  for (const Symbol &symbol : manifest.symbols)
    if (!symbol.setBy)
      fmt::print(stderr, "{}: {}..{}\n", symbol.name, symbol.min, symbol.max);
  for (const TargetPlan &plan : manifest.targets)
    fmt::print(stderr, "{}: {} in {} for {}\n", output, counted(plan.kernels.size(), "kernel"),
               counted(mostLaunches(plan), "launch", "es"), plan.target);
}

} // namespace warpsmith::cli
