// `warpsmith targets`

#include "arch-tables/Card.h"
#include "compiler/report/Json.h"
#include "compiler/targets/Selection.h"
#include "support/TextTable.h"
#include "tools/warpsmith/Commands.h"

#include <fmt/ranges.h>

namespace warpsmith::cli {

using report::Json, report::Object;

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

static Object targetJson(const Target &target) {
  std::vector<std::string_view> features;
  for (const FeatureInfo &info : allFeatures())
    if (target.has(info.feature))
      features.push_back(info.name);
  return {{"name", target.name},
          {"capability", target.capability.str()},
          {"ptx", formatPtxVersion(target.ptxVersion)},
          {"shared_per_block", target.sharedBytesPerBlock},
          {"shared_per_sm", target.sharedBytesPerSm},
          {"threads_per_sm", target.maxThreadsPerSm},
          {"blocks_per_sm", target.maxBlocksPerSm},
          {"default_card", defaultCard(target).name},
          {"features", features}};
}

static Object featureJson(const FeatureInfo &info) {
  return {{"name", info.name}, {"ptx", formatPtxVersion(info.ptxVersion)}, {"role", info.role}};
}

static std::string matrixJson() {
  return report::printDocument({{"targets", Json::arrayOf(allTargets(), targetJson)},
                                {"features", Json::arrayOf(allFeatures(), featureJson)}});
}

static Object cardJson(const InstalledCard &card) {
  return {{"name", card.name},
          {"capability", card.capability.str()},
          {"target", bestTarget(card.capability)->name}};
}

static void printDetection(bool json) {
  TargetList targets = targetsFromEnvironment();
  bool isOverridden = !targets.empty();
  std::vector<InstalledCard> cards;
  if (!isOverridden)
    targets = targetsForCards(cards = detectCards());
  std::vector<std::string> names;
  for (const Target *target : targets)
    names.push_back(target->name);
  if (json)
    return fmt::print("{}", report::printDocument({{"targets", names},
                                                   {"overridden", isOverridden},
                                                   {"cards", Json::arrayOf(cards, cardJson)}}));

  // Standard output holds only the list, so that a script can pass it to --target.
  if (isOverridden)
    fmt::print(stderr, "WARPSMITH_TARGET is set, so no card was asked\n");
  for (int number = 0; const InstalledCard &card : cards)
    fmt::print(stderr, "card {}: {}, compute capability {}: {}\n", number++, card.name,
               card.capability.str(), bestTarget(card.capability)->name);
  fmt::print("{}\n", fmt::join(names, ","));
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
