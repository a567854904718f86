#include "compiler/spills/Diff.h"

#include "compiler/ptxas/Report.h"
#include "compiler/spills/EntryNames.h"
#include "compiler/spills/Printing.h"
#include "support/Text.h"
#include "support/TextTable.h"

#include <fmt/ranges.h>

#include <set>

namespace warpsmith::spills {

using report::Json, report::Object;
using Kind = ChangeKind;

static std::vector<std::pair<std::string_view, std::string>> figuresOf(const Measurement &kernel) {
  const runtime::KernelResources &used = kernel.resources;
  std::set<std::string_view> remarks;
  for (const std::string &remark : used.remarks)
    remarks.insert(ptxas::remarkCode(remark));
  return {{"registers", std::to_string(used.registers)},
          {"spill_stores", std::to_string(used.spillStores)},
          {"spill_loads", std::to_string(used.spillLoads)},
          {"stack", std::to_string(used.stack)},
          {"static_shared", std::to_string(used.staticShared)},
          {"dynamic_shared", printOptional(kernel.dynamicShared)},
          {"threads", printOptional(kernel.threads)},
          {"blocks_per_sm", printOptional(kernel.blocksPerSm)},
          {"remarks", remarks.empty() ? "none" : fmt::format("{}", fmt::join(remarks, ","))}};
}

static KernelChange compare(const Measurement &before, const Measurement &after,
                            const Target &target) {
  KernelChange change{Kind::Changed, target.name, after.name, before.digest() != after.digest()};
  auto old = figuresOf(before), now = figuresOf(after);
  for (size_t i = 0; i < old.size(); ++i)
    if (old[i] != now[i])
      change.moved.push_back({old[i].first, old[i].second, now[i].second});
  return change;
}

static std::span<const Measurement> kernelsFor(std::span<const Survey> surveys,
                                               const Target &target) {
  auto found = std::ranges::find(surveys, &target, &Survey::target);
  return found == surveys.end() ? std::span<const Measurement>() : found->kernels;
}

static void diffTarget(std::span<const Measurement> before, std::span<const Measurement> after,
                       const Target &target, Diff &diff) {
  std::map<std::string_view, const Measurement *> unclaimed;
  for (const Measurement &kernel : before)
    unclaimed[kernel.name] = &kernel;
  std::vector<const Measurement *> partners;
  for (const Measurement &kernel : after) {
    auto node = unclaimed.extract(kernel.name);
    partners.push_back(node ? node.mapped() : nullptr);
  }
  // The same code under the same name is the same kernel, whichever file holds it now.
  auto identityOf = [](const Measurement &kernel) {
    return std::pair(bareName(kernel.name), kernel.digest());
  };
  std::multimap<std::pair<std::string_view, std::string>, std::string_view> strays;
  for (const auto &[name, kernel] : unclaimed)
    strays.emplace(identityOf(*kernel), name);
  for (size_t i = 0; i < after.size(); ++i) {
    if (!partners[i])
      if (auto stray = strays.extract(identityOf(after[i])))
        partners[i] = unclaimed.extract(stray.mapped()).mapped();
    KernelChange change = partners[i] ? compare(*partners[i], after[i], target)
                                      : KernelChange{Kind::Added, target.name, after[i].name};
    if (change.kind == Kind::Added || change.codeChanged || !change.moved.empty())
      diff.changes.push_back(std::move(change));
    else
      ++diff.unchanged;
  }
  for (const auto &[name, kernel] : unclaimed)
    diff.changes.push_back({Kind::Removed, target.name, kernel->name});
}

Diff::Diff(const Build &before, const Build &after) : parts(diffOutlines(before, after)) {
  for (const Target &target : allTargets())
    diffTarget(kernelsFor(before.surveys, target), kernelsFor(after.surveys, target), target,
               *this);
}

static const char *nameOf(Kind kind) {
  return kind == Kind::Added ? "added" : kind == Kind::Removed ? "removed" : "changed";
}

/// The JSON has every field.
static std::string printFields(std::span<const PartChange::Field> fields) {
  constexpr size_t most = 6;
  std::string text;
  for (const auto &[name, before, after] : fields.first(std::min(most, fields.size())))
    text += printableLine(
        1, fmt::format("{}: {} -> {}", name, before.value_or("none"), after.value_or("none")));
  if (fields.size() > most)
    text += printableLine(1, fmt::format("and {} more", fields.size() - most));
  return text;
}

static std::string printParts(std::span<const PartChange> parts) {
  if (parts.empty())
    return "";
  std::string text = "\n";
  std::map<Section, int> counts;
  for (const PartChange &change : parts) {
    std::vector<std::string> words{nameOf(change.kind), change.bundle, change.part.target,
                                   change.part.name};
    std::erase(words, "");
    text +=
        printableLine(0, fmt::format("{}", fmt::join(words, "  "))) + printFields(change.fields);
    ++counts[change.part.section];
  }
  return text + fmt::format("{} in the interface, {} in the weights, {} in the launch plans\n",
                            counted(counts[Section::Interface], "change"), counts[Section::Weights],
                            counts[Section::Plan]);
}

std::string printText(const Diff &diff) {
  TextTable table;
  for (const KernelChange &change : diff.changes) {
    std::vector<std::string> details;
    if (change.codeChanged)
      details.emplace_back(change.moved.empty() ? "code only" : "code");
    for (const KernelChange::Figure &figure : change.moved)
      details.push_back(fmt::format("{} {} -> {}", figure.name, figure.before, figure.after));
    table.add({nameOf(change.kind), change.target, change.name,
               fmt::format("{}", fmt::join(details, ", "))});
  }
  auto count = [&](Kind kind) {
    return std::ranges::count(diff.changes, kind, &KernelChange::kind);
  };
  return table.str() +
         fmt::format("{} added, {} removed, {} changed, {} unchanged\n", count(Kind::Added),
                     count(Kind::Removed), count(Kind::Changed), diff.unchanged) +
         printParts(diff.parts);
}

static Json figureJson(const std::string &text) {
  bool isWords = !parseCount(text) && text != printOptional(std::nullopt);
  return isWords ? Json(text) : Json(parseCount(text));
}

static Object changeJson(const KernelChange &change) {
  Object identity{{"target", change.target}, {"name", change.name}}, moved;
  if (change.kind != Kind::Changed)
    return identity;
  for (const auto &[name, before, after] : change.moved)
    moved.push_back({name, Object{{"old", figureJson(before)}, {"new", figureJson(after)}}});
  return identity + Object{{"code_changed", change.codeChanged}, {"figures", moved}};
}

static Object partJson(const PartChange &change) {
  Object fields;
  for (const auto &[name, before, after] : change.fields)
    fields.push_back({name, Object{{"old", before}, {"new", after}}});
  return {{"change", nameOf(change.kind)},
          {"bundle", Json::unlessEmpty(change.bundle)},
          {"target", Json::unlessEmpty(change.part.target)},
          {"name", change.part.name},
          {"fields", fields}};
}

std::string printJson(const Diff &diff) {
  Object members;
  for (Kind kind : {Kind::Added, Kind::Removed, Kind::Changed}) {
    std::vector<Json> kernels;
    for (const KernelChange &change : diff.changes)
      if (change.kind == kind)
        kernels.emplace_back(changeJson(change));
    members.push_back({nameOf(kind), kernels});
  }
  members.push_back({"unchanged", diff.unchanged});
  for (auto [name, section] : {std::pair("interface", Section::Interface),
                               {"weights", Section::Weights},
                               {"plans", Section::Plan}}) {
    std::vector<Json> parts;
    for (const PartChange &change : diff.parts)
      if (change.part.section == section)
        parts.emplace_back(partJson(change));
    members.push_back({name, parts});
  }
  return report::printDocument(members);
}

std::string printNames(const Diff &diff) {
  std::set<std::string> lines;
  for (const KernelChange &change : diff.changes)
    if (change.kind != Kind::Removed)
      lines.insert(change.name + '\n');
  for (const PartChange &change : diff.parts)
    for (const std::string &name : change.kernels)
      lines.insert(name + '\n');
  return fmt::format("{}", fmt::join(lines, ""));
}

} // namespace warpsmith::spills
