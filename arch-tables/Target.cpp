#include "arch-tables/Target.h"

#include "arch-tables/EmbeddedTable.h"
#include "support/Error.h"
#include "support/Text.h"

#include <algorithm>
#include <cassert>

namespace warpsmith {

using Suffix = Target::Suffix;

std::string Capability::str() const { return fmt::format("{}.{}", major, minor); }

std::string formatPtxVersion(int version) {
  return fmt::format("{}.{}", version / 10, version % 10);
}

static const std::vector<TableRow> &featureRows() {
  static const std::vector<TableRow> rows = readEmbeddedTable(
#include "arch-tables/features.tsv.inc"
  );
  return rows;
}

std::span<const FeatureInfo> allFeatures() {
  static const std::vector<FeatureInfo> features = [] {
    std::vector<FeatureInfo> result;
    for (const TableRow &row : featureRows())
      result.push_back({static_cast<Feature>(result.size()), row.text("name"), row.text("role"),
                        row.number("ptx")});
    return result;
  }();
  return features;
}

const FeatureInfo &featureInfo(Feature feature) {
  return allFeatures()[static_cast<size_t>(feature)];
}

static Feature featureNamed(std::string_view name) {
  auto found = std::ranges::find(allFeatures(), name, &FeatureInfo::name);
  assert(found != allFeatures().end() && "a table names a feature that features.tsv lacks");
  return found->feature;
}

static Target readTarget(const TableRow &row) {
  Target target{.name = std::string(row.text("name")),
                .capability = Capability::fromNumber(row.number("name")),
                .ptxVersion = row.number("ptx"),
                .sharedBytesPerSm = int64_t{row.number("shared_kib")} * 1024,
                .maxThreadsPerSm = row.number("threads"),
                .maxBlocksPerSm = row.number("blocks"),
                .isTegra = row.text("tegra") == "yes"};
  target.sharedBytesPerBlock = target.sharedBytesPerSm - Target::reservedSharedBytes;
  if (target.name.ends_with('a'))
    target.suffix = Suffix::Arch;
  if (target.name.ends_with('f'))
    target.suffix = Suffix::Family;
  for (std::string_view name : row.list("features"))
    target.featureBits |= 1u << static_cast<int>(featureNamed(name));
  return target;
}

std::span<const Target> allTargets() {
  static const std::vector<Target> targets = [] {
    std::vector<Target> result;
    for (const TableRow &row : readEmbeddedTable(
#include "arch-tables/targets.tsv.inc"
             ))
      result.push_back(readTarget(row));
    return result;
  }();
  return targets;
}

static int64_t roundUp(int64_t value, int64_t unit) { return (value + unit - 1) / unit * unit; }

int Target::blocksPerSm(const BlockFootprint &block) const {
  // Each of an SM's four schedulers has its own quarter of the register file.
  constexpr int64_t schedulers = 4, registerUnit = 256, sharedUnit = 128;
  if (block.threads < 1 || block.threads > maxThreadsPerBlock ||
      block.registersPerThread > maxRegistersPerThread || block.sharedBytes < 0 ||
      block.sharedBytes > sharedBytesPerBlock)
    return 0;
  int64_t warps = roundUp(block.threads, warpSize) / warpSize;
  int64_t registersPerWarp =
      roundUp(std::max<int64_t>(block.registersPerThread, 1) * warpSize, registerUnit);
  int64_t byRegisters = registersPerSm / schedulers / registersPerWarp * schedulers / warps;
  int64_t byShared =
      sharedBytesPerSm / roundUp(block.sharedBytes + reservedSharedBytes, sharedUnit);
  int64_t byThreads = maxThreadsPerSm / warpSize / warps;
  return static_cast<int>(std::min<int64_t>({maxBlocksPerSm, byRegisters, byShared, byThreads}));
}

std::optional<int> Target::ptxFit(Capability card) const {
  if (card < capability || (suffix == Suffix::Family && card.major != capability.major) ||
      (suffix == Suffix::Arch && card != capability))
    return std::nullopt;
  // A suffix unlocks instructions, which is worth more than a closer minor version.
  return static_cast<int>(suffix) * 1000 + capability.number();
}

std::optional<int> Target::cubinFit(Capability card) const {
  bool cardIsTegra = std::ranges::any_of(allTargets(), [&](const Target &target) {
    return target.isTegra && target.capability == card;
  });
  if (card.major != capability.major || (card != capability && (isTegra || cardIsTegra)))
    return std::nullopt;
  return ptxFit(card);
}

bool Target::assemblesFor(const Target &other) const {
  return suffix == Suffix::Arch ? *this == other : ptxFit(other.capability).has_value();
}

const Target *bestTarget(Capability card) {
  auto best = std::ranges::max_element(allTargets(), {},
                                       [&](const Target &target) { return target.cubinFit(card); });
  return best->cubinFit(card) ? &*best : nullptr;
}

/// The name that `spelling` stands for, whether or not the table has it. Empty if it is malformed.
static std::string canonicalName(std::string_view spelling) {
  std::string text = lowerCase(trim(spelling));
  for (std::string_view prefix : {"sm_", "sm-", "sm", "compute_"})
    if (text.starts_with(prefix)) {
      text.erase(0, prefix.size());
      break;
    }
  std::string suffix;
  if (text.ends_with('a') || text.ends_with('f')) {
    suffix = text.back();
    text.pop_back();
  }
  if (text.size() >= 3 && text[text.size() - 2] == '.')
    text.erase(text.size() - 2, 1);
  if (text.size() < 2 || text.size() > 3 || text.find_first_not_of("0123456789") != text.npos)
    return "";
  return "sm_" + text + suffix;
}

const Target *findTarget(std::string_view spelling) {
  auto found = std::ranges::find(allTargets(), canonicalName(spelling), &Target::name);
  return found == allTargets().end() ? nullptr : &*found;
}

template <typename Predicate>
static std::string namesWhere(Predicate predicate) {
  std::string names;
  for (const Target &target : allTargets())
    if (predicate(target))
      names += (names.empty() ? "" : ", ") + target.name;
  return names;
}

const Target &parseTarget(std::string_view spelling) {
  if (const Target *target = findTarget(spelling))
    return *target;
  std::string known = namesWhere([](const Target &) { return true; });
  std::string name = canonicalName(spelling);
  if (name.empty())
    refuse("malformed target '{}': write a name such as sm_90a. The targets are {}", spelling,
           known);
  refuse("unsupported target '{}'{}. The targets are {}", spelling,
         name == spelling ? "" : " (" + name + ")", known);
}

/// The target for the same cards that has `feature`: `target` itself if it does.
static const Target *spellingWith(const Target &target, Feature feature) {
  for (const Target *candidate : {&target, bestTarget(target.capability)})
    if (candidate->has(feature))
      return candidate;
  return nullptr;
}

std::string whyLacks(const Target &target, Feature feature) {
  std::string_view name = featureInfo(feature).name;
  if (const Target *sibling = spellingWith(target, feature))
    return fmt::format("{} on {} needs {}: compile with --target {}", name, target.name,
                       sibling->name, sibling->name);
  std::string message =
      fmt::format("{} does not exist on {}, only on {}", name, target.name,
                  namesWhere([&](const Target &other) { return other.has(feature); }));
  for (std::string_view instead : featureRows()[static_cast<size_t>(feature)].list("instead"))
    if (const Target *sibling = spellingWith(target, featureNamed(instead)))
      return fmt::format("{}; use {} on {} instead ({})", message, instead, sibling->name,
                         featureInfo(featureNamed(instead)).role);
  return message;
}

} // namespace warpsmith
