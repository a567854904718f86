// What `spills why` prints.

#include "compiler/ptxas/Demangle.h"
#include "compiler/spills/Printing.h"
#include "compiler/spills/RegisterCap.h"
#include "compiler/spills/StableNames.h"
#include "compiler/spills/Why.h"
#include "support/Text.h"
#include "support/TextTable.h"

#include <fmt/ranges.h>

namespace warpsmith::spills {

using binary::Access, binary::Traffic;
using report::Json, report::Object;

std::string_view nameOf(Access::Kind kind) {
  constexpr std::string_view names[] = {"spill", "shared spill", "callee's save", "local array",
                                        "spill or array"};
  return names[static_cast<int>(kind)];
}

/// A callee that is built into its caller is called `$caller$callee`, and a clone ends in `$1`.
static std::string functionName(std::string_view symbol) {
  std::vector<std::string_view> parts = split(symbol, "$");
  if (parts.size() > 1)
    symbol = parts[symbol.starts_with('$')];
  return withPlainLambdas(withoutBuildNamespaces(ptxas::readableName(symbol)));
}

/// Below the current folder, a path is shorter from there.
static std::string printLine(const binary::Line &line) {
  std::error_code error;
  std::string here = std::filesystem::current_path(error) / "";
  std::string_view file = line.file;
  return fmt::format("{}:{}", file.substr(file.starts_with(here) ? here.size() : 0), line.number);
}

std::string printPlace(const Traffic &traffic) {
  if (traffic.source.size() > 1)
    return fmt::format("{}, inlined at {}", printLine(traffic.source.front()),
                       printLine(traffic.source.back()));
  if (!traffic.source.empty())
    return printLine(traffic.source.front());
  if (traffic.ptxLine)
    return fmt::format("PTX line {}: {:.60}", traffic.ptxLine, printable(traffic.ptx));
  std::string text =
      fmt::format("{}+{:#x}", shortened(functionName(traffic.function)), traffic.firstOffset);
  return traffic.lastOffset == traffic.firstOffset
             ? text
             : fmt::format("{}..{:#x}", text, traffic.lastOffset);
}

std::string printNodes(const Measurement &kernel) {
  constexpr size_t most = 6;
  std::span nodes = kernel.source->nodes;
  std::string text = fmt::to_string(fmt::join(nodes.first(std::min(nodes.size(), most)), ", "));
  return nodes.size() > most ? fmt::format("{} and {} more", text, nodes.size() - most) : text;
}

static std::string printTotals(std::span<const Traffic> places) {
  std::map<Access::Kind, std::pair<binary::Moved, binary::Moved>> totals;
  for (const Traffic &place : places) {
    auto &[all, inLoops] = totals[place.kind];
    all += place.moved;
    inLoops += place.isInLoop ? place.moved : binary::Moved();
  }
  std::string text;
  for (const auto &[kind, sums] : totals) {
    const auto &[all, inLoops] = sums;
    text += printableLine(
        1, fmt::format("{}: {} bytes stored and {} loaded, {}", nameOf(kind), all.stores, all.loads,
                       !inLoops.total() ? "none in a loop"
                       : inLoops == all ? "all in loops"
                                        : fmt::format("of which {} and {} in loops", inLoops.stores,
                                                      inLoops.loads)));
  }
  return text;
}

static std::string printPlaces(std::span<const Traffic> places, size_t most) {
  TextTable table("lrrll");
  table.add({"kind", "stored", "loaded", "loop", "where"});
  for (const Traffic &place : places.first(std::min(places.size(), most)))
    table.add({std::string(nameOf(place.kind)), std::to_string(place.moved.stores),
               std::to_string(place.moved.loads), place.isInLoop ? "yes" : "no",
               printPlace(place)});
  std::string text = table.str("    ");
  if (places.size() > most)
    text += printableLine(2, fmt::format("and {} more, which --all lists", places.size() - most));
  return text;
}

static std::string printOne(const Explanation &explanation, size_t mostPlaces) {
  const auto &[survey, kernel, places] = explanation;
  std::string text = printableLine(
      0, fmt::format("{} on {}, from {} in {}", survey->display(kernel->name), survey->target->name,
                     printReading(*kernel, *survey->target), kernel->source->label));
  if (std::string nodes = printNodes(*kernel); !nodes.empty())
    text += printableLine(1, "computes: " + nodes);
  text += printableLine(1, explainRegisters(*kernel));
  text += printableLine(1, usesStack(*kernel) ? "stack: " + printFigure(kernel->code.stack) +
                                                    (kernel->code.stack ? " bytes" : "")
                                              : "no spills, and no stack");
  for (const std::string &note : notesOn(*kernel))
    text += printableLine(1, note);
  if (!places.empty())
    return text + printTotals(places) + printPlaces(places, mostPlaces);
  if (kernel->code.stack > 0 && kernel->code.spills)
    text += printableLine(1, "the stack is reached only through pointers, which are not traced");
  return text;
}

std::string printText(std::span<const Explanation> explanations, size_t mostPlaces) {
  std::vector<std::string> parts;
  bool lacksLines = false;
  for (const Explanation &explanation : explanations) {
    parts.push_back(printOne(explanation, mostPlaces));
    lacksLines |= !explanation.traffic.empty() && !explanation.kernel->source->kernel &&
                  std::ranges::all_of(explanation.traffic,
                                      [](const Traffic &place) { return place.source.empty(); });
  }
  if (lacksLines)
    parts.emplace_back("For source lines, build with -lineinfo.\n");
  return fmt::to_string(fmt::join(parts, "\n"));
}

static Object placeJson(const Traffic &place) {
  auto line = [](const binary::Line &each) {
    return Object{{"file", each.file}, {"line", each.number}};
  };
  return {{"kind", nameOf(place.kind)},
          {"stores", place.moved.stores},
          {"loads", place.moved.loads},
          {"in_loop", place.isInLoop},
          {"source", Json::arrayOf(place.source, line)},
          {"ptx_line", place.ptxLine ? place.ptxLine : Json()},
          {"function", functionName(place.function)},
          {"first_offset", place.firstOffset},
          {"last_offset", place.lastOffset}};
}

std::string printJson(std::span<const Explanation> explanations) {
  auto one = [](const Explanation &each) {
    return Object{{"target", each.survey->target->name}} + kernelMembers(*each.kernel) +
           Object{{"register_cap_origin", RegisterCap(*each.kernel).origin},
                  {"nodes", each.kernel->source->nodes},
                  {"places", Json::arrayOf(each.traffic, placeJson)}};
  };
  return report::printDocument({{"kernels", Json::arrayOf(explanations, one)}});
}

} // namespace warpsmith::spills
