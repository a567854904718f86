// `warpsmith targets`

#include "arch-tables/Card.h"
#include "compiler/spills/Printing.h"
#include "compiler/targets/Selection.h"
#include "runtime/Json.h"
#include "support/TextTable.h"
#include "tools/warpsmith/Commands.h"

#include <fmt/ranges.h>

namespace warpsmith::cli {

using runtime::jsonArray, runtime::jsonMember, runtime::jsonObject, runtime::jsonString;
using spills::jsonDocument, spills::jsonStrings;

static std::string matrixText() {
  TextTable table("l" + std::string(allTargets().size(), 'r'));
  auto addRow = [&](std::string_view title, auto cellOf) {
    TextTable::Row row = {std::string(title)};
    for (const Target &target : allTargets())
      row.push_back(fmt::to_string(cellOf(target)));
    table.add(std::move(row));
  };
  addRow("", [](const Target &target) { return target.name; });
  for (const FeatureInfo &info : allFeatures())
    addRow(info.name, [&](const Target &target) { return target.has(info.feature) ? "yes" : "-"; });
  addRow("shared KiB/block", [](const Target &target) { return target.sharedBytesPerBlock >> 10; });
  addRow("shared KiB/SM", [](const Target &target) { return target.sharedBytesPerSm >> 10; });
  addRow("threads/SM", [](const Target &target) { return target.maxThreadsPerSm; });
  addRow("blocks/SM", [](const Target &target) { return target.maxBlocksPerSm; });
  addRow("lowest PTX", [](const Target &target) { return formatPtxVersion(target.ptxVersion); });
  return table.str();
}

static std::string targetJson(const Target &target) {
  std::vector<std::string> features;
  for (const FeatureInfo &info : allFeatures())
    if (target.has(info.feature))
      features.emplace_back(info.name);
  return jsonObject({{jsonMember("name", jsonString(target.name)),
                      jsonMember("capability", jsonString(target.capability.str())),
                      jsonMember("ptx", jsonString(formatPtxVersion(target.ptxVersion))),
                      jsonMember("shared_per_block", std::to_string(target.sharedBytesPerBlock)),
                      jsonMember("shared_per_sm", std::to_string(target.sharedBytesPerSm)),
                      jsonMember("threads_per_sm", std::to_string(target.maxThreadsPerSm)),
                      jsonMember("blocks_per_sm", std::to_string(target.maxBlocksPerSm)),
                      jsonMember("default_card", jsonString(defaultCard(target).name)),
                      jsonMember("features", jsonStrings(features))}});
}

static std::string matrixJson() {
  std::vector<std::string> targets, features;
  for (const Target &target : allTargets())
    targets.push_back(targetJson(target));
  for (const FeatureInfo &info : allFeatures())
    features.push_back(
        jsonObject({{jsonMember("name", jsonString(info.name)),
                     jsonMember("ptx", jsonString(formatPtxVersion(info.ptxVersion))),
                     jsonMember("role", jsonString(info.role))}}));
  return jsonDocument(
      {jsonMember("targets", jsonArray(targets)), jsonMember("features", jsonArray(features))});
}

/// In text, standard output holds only the list, so that a script can pass it to --target.
static void printDetection(bool json) {
  TargetList targets = targetsFromEnvironment();
  bool isOverridden = !targets.empty();
  std::vector<InstalledCard> cards;
  if (!isOverridden)
    targets = targetsForCards(cards = detectCards());

  std::vector<std::string> names, cardsJson;
  for (const Target *target : targets)
    names.push_back(target->name);
  std::string notes = isOverridden ? "WARPSMITH_TARGET is set, so no card was asked\n" : "";
  for (const InstalledCard &card : cards) {
    const std::string &best = bestTarget(card.capability)->name;
    notes += fmt::format("card {}: {}, compute capability {}: {}\n", cardsJson.size(), card.name,
                         card.capability.str(), best);
    cardsJson.push_back(jsonObject({{jsonMember("name", jsonString(card.name)),
                                     jsonMember("capability", jsonString(card.capability.str())),
                                     jsonMember("target", jsonString(best))}}));
  }
  if (!json) {
    fmt::print(stderr, "{}", notes);
    return fmt::print("{}\n", fmt::join(names, ","));
  }
  fmt::print("{}", jsonDocument({jsonMember("targets", jsonStrings(names)),
                                 jsonMember("overridden", isOverridden ? "true" : "false"),
                                 jsonMember("cards", jsonArray(cardsJson))}));
}

void declareTargets(Command program) {
  struct Arguments {
    bool detect = false, json = false;
  };
  auto arguments = std::make_shared<Arguments>();
  program.subcommand("targets", "Print what each target can do")
      .flag("--detect", arguments->detect, "Print what --target native means on this machine")
      .flag("--json", arguments->json, "Print JSON")
      .action([arguments] {
        if (arguments->detect)
          return printDetection(arguments->json);
        fmt::print("{}", arguments->json ? matrixJson() : matrixText());
      });
}

} // namespace warpsmith::cli
