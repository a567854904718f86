#include "compiler/spills/TableFolder.h"

#include "compiler/spills/StableNames.h"
#include "support/Error.h"
#include "support/Files.h"
#include "support/Text.h"
#include "support/TextTable.h"

#include <fmt/ranges.h>

namespace warpsmith::spills {

namespace fs = std::filesystem;

static std::map<std::string, std::set<std::string>> targetsByVersion(const fs::path &folder) {
  std::map<std::string, std::set<std::string>> targets;
  std::error_code error;
  for (const fs::directory_entry &file : fs::directory_iterator(folder, error))
    if (std::string stem = file.path().stem();
        file.path().extension() == ".tsv" && stem.starts_with("sm_") && contains(stem, ".ptxas-"))
      targets[std::string(after(stem, ".ptxas-"))].emplace(before(stem, ".ptxas-"));
  return targets;
}

static fs::path pathOf(const fs::path &folder, std::string_view target, std::string_view version) {
  return folder / fmt::format("{}.ptxas-{}.tsv", target, version);
}

/// Whether a table of `version` serves the survey.
static bool serves(const std::string &version, const Survey &survey) {
  return (version + '.').starts_with(survey.ptxasVersion + '.');
}

fs::path tablePath(const fs::path &folder, const Survey &survey) {
  for (const auto &[version, targets] : targetsByVersion(folder))
    if (serves(version, survey) && targets.contains(survey.target->name))
      return pathOf(folder, survey.target->name, version);
  return pathOf(folder, survey.target->name, survey.ptxasVersion);
}

static std::string describeTables(const fs::path &folder) {
  std::string text;
  for (const auto &[version, targets] : targetsByVersion(folder))
    text += fmt::format("\n  With ptxas {} it has {}.", version, fmt::join(targets, ", "));
  return text.empty() ? "\n  It holds no tables; name another folder with --tables." : text;
}

PinTable loadTable(const fs::path &folder, const Survey &survey) {
  fs::path path = tablePath(folder, survey);
  if (std::error_code error; !fs::exists(path, error) && !error)
    refuse("'{}' has no table for {} with ptxas {}.{}\n  To make it: warpsmith spills pin INPUT... "
           "--target {} --tables {} --reason TEXT",
           folder.string(), survey.target->name, survey.ptxasVersion, describeTables(folder),
           survey.target->name, folder.string());
  return PinTable(readFile(path), path);
}

std::vector<std::string> findLostTargets(const fs::path &folder, std::span<const Survey> surveys) {
  // A build has a definite list of targets. PTX and models serve whichever are asked for.
  bool isBuild = false;
  std::set<std::string> built;
  for (const Survey &survey : surveys) {
    built.insert(survey.target->name);
    for (const Measurement &kernel : survey.kernels)
      isBuild |= kernel.reading == Reading::Cubin && !kernel.source->kernel;
  }
  std::vector<std::string> lines;
  for (const auto &[version, targets] : targetsByVersion(folder)) {
    // Tables of a ptxas that the inputs do not use, for targets that they have, are another
    // build's.
    bool isUsed =
        std::ranges::any_of(surveys, [&](auto &survey) { return serves(version, survey); });
    if (!isUsed && std::ranges::any_of(targets, [&](auto &name) { return built.contains(name); }))
      continue;
    for (const std::string &target : targets) {
      std::string plain(trim(target, "af"));
      if (built.contains(target) || !(isBuild || built.contains(plain)))
        continue;
      fs::path path = pathOf(folder, target, version);
      if (size_t rows = PinTable(readFile(path), path).rows().size())
        lines.push_back(fmt::format(
            "{} pins {} for {}, and the inputs {}", path.string(), counted(rows, "kernel"), target,
            built.contains(plain)
                ? fmt::format("are built for {}, without the `{}`", plain, target.back())
                : "are not built for it"));
    }
  }
  return lines;
}

static std::set<std::string> pinnedNames(const fs::path &path) {
  PinTable table(readFile(path), path);
  std::set<std::string> names;
  for (const PinRow *row : table.rows())
    names.insert(withoutBuildNamespaces(row->entry));
  return names;
}

/// One build's tables for a target have no name in common. So a table that shares a name with those
/// in use is another toolchain's, and one that shares none pins code that is gone.
static void findLostAmong(const std::set<fs::path> &unused, const std::set<fs::path> &used,
                          const GateScope &scope, std::vector<std::string> &lines) {
  // A missing table has a refusal of its own.
  if (unused.empty() || !std::ranges::all_of(used, [](auto &path) { return fs::exists(path); }))
    return;
  std::set<std::string> inUse;
  for (const fs::path &path : used)
    inUse.merge(pinnedNames(path));
  for (const fs::path &path : unused) {
    std::set<std::string> names = pinnedNames(path);
    if (std::ranges::any_of(names, [&](auto &name) { return inUse.contains(name); }))
      continue;
    std::erase_if(names, [&](auto &name) { return !scope.filter.matches(name); });
    if (!names.empty())
      lines.push_back(fmt::format(
          "{} pins {}, such as {}, and the inputs have none from that ptxas", path.string(),
          counted(names.size(), "kernel"), printable(shortened(*names.begin()))));
  }
}

std::vector<std::string> findLostVersions(const fs::path &folder, std::span<const Survey> surveys,
                                          const GateScope &scope) {
  std::map<std::string, std::set<fs::path>> usedByTarget;
  for (const Survey &survey : surveys)
    usedByTarget[survey.target->name].insert(tablePath(folder, survey));
  std::vector<std::string> lines;
  for (const auto &[target, used] : usedByTarget) {
    std::set<fs::path> unused;
    for (const auto &[version, targets] : targetsByVersion(folder))
      if (fs::path path = pathOf(folder, target, version);
          targets.contains(target) && !used.contains(path))
        unused.insert(path);
    findLostAmong(unused, used, scope, lines);
  }
  return lines;
}

} // namespace warpsmith::spills
