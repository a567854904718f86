#include "compiler/spills/Diff.h"

#include "compiler/ptxas/Report.h"
#include "compiler/spills/BuildWarnings.h"
#include "compiler/spills/EntryNames.h"
#include "compiler/spills/Markdown.h"
#include "compiler/spills/Printing.h"
#include "compiler/spills/Remarks.h"
#include "support/Text.h"
#include "support/TextTable.h"

#include <fmt/ranges.h>

#include <set>

namespace warpsmith::spills {

using report::Json, report::Object;
using Kind = ChangeKind;

static std::vector<std::pair<std::string_view, std::string>> figuresOf(const Measurement &kernel,
                                                                       bool withWarnings) {
  const binary::Kernel &code = kernel.code;
  std::set<std::string_view> remarks;
  for (const std::string &remark : kernel.remarks)
    if (withWarnings || !isFromLog(remark))
      remarks.insert(ptxas::remarkCode(remark));
  auto spilled = [&](int64_t binary::Moved::*way) {
    return printFigure(code.spills ? std::optional((*code.spills).*way) : std::nullopt);
  };
  return {{"registers", printFigure(code.registers)},
          {"spill_stores", spilled(&binary::Moved::stores)},
          {"spill_loads", spilled(&binary::Moved::loads)},
          {"shared_spill_stores", std::to_string(code.sharedSpills.stores)},
          {"shared_spill_loads", std::to_string(code.sharedSpills.loads)},
          {"stack", printFigure(code.stack)},
          {"static_shared", std::to_string(code.staticShared)},
          {"dynamic_shared", printOptional(kernel.dynamicShared)},
          {"threads", printOptional(kernel.threads)},
          {"blocks_per_sm", printOptional(kernel.blocksPerSm)},
          {"remarks", remarks.empty() ? "none" : fmt::format("{}", fmt::join(remarks, ","))}};
}

static bool isSameCode(const Measurement &before, const Measurement &after) {
  // PTX and a cubin can be compared only by their machine code.
  if (before.isKnownByPtx() != after.isKnownByPtx())
    return before.code.codeHash == after.code.codeHash &&
           before.code.dataHash == after.code.dataHash;
  return before.digest() == after.digest();
}

static KernelChange compare(const Measurement &before, const Measurement &after,
                            const Target &target) {
  KernelChange change{Kind::Changed, target.name, after.name, !isSameCode(before, after)};
  bool withWarnings = before.knowsWarnings() && after.knowsWarnings();
  auto old = figuresOf(before, withWarnings), now = figuresOf(after, withWarnings);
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

/// For each of `after`, the kernel of `unclaimed` that it was before, which is then claimed.
static std::vector<const Measurement *>
findPartners(std::span<const Measurement> after,
             std::map<std::string_view, const Measurement *> &unclaimed) {
  std::vector<const Measurement *> partners(after.size());
  auto pairBy = [&](auto keyOf) {
    std::multimap<decltype(keyOf(after[0])), std::string_view> index;
    for (const auto &[name, kernel] : unclaimed)
      index.emplace(keyOf(*kernel), name);
    for (size_t i = 0; i < after.size(); ++i)
      if (!partners[i])
        if (auto old = index.extract(keyOf(after[i])))
          partners[i] = unclaimed.extract(old.mapped()).mapped();
  };
  // A new namesake moves the numbers of those after it, so their code counts for more.
  pairBy([](const Measurement &kernel) {
    return std::pair(unnumbered(kernel.name), kernel.code.codeHash);
  });
  pairBy([](const Measurement &kernel) { return std::string_view(kernel.name); });
  // The same code under the same name is the same kernel, whichever file holds it now.
  pairBy(
      [](const Measurement &kernel) { return std::pair(bareName(kernel.name), kernel.digest()); });
  return partners;
}

static void diffTarget(std::span<const Measurement> before, std::span<const Measurement> after,
                       const Target &target, Diff &diff) {
  std::map<std::string_view, const Measurement *> unclaimed;
  for (const Measurement &kernel : before)
    unclaimed[kernel.name] = &kernel;
  std::vector<const Measurement *> partners = findPartners(after, unclaimed);
  for (size_t i = 0; i < after.size(); ++i) {
    KernelChange change = partners[i] ? compare(*partners[i], after[i], target)
                                      : KernelChange{Kind::Added, target.name, after[i].name};
    if (!partners[i] && after[i].spills())
      change.spills = printSpills(after[i]);
    if (change.kind == Kind::Added || change.codeChanged || !change.moved.empty())
      diff.changes.push_back(std::move(change));
    else
      ++diff.unchanged;
  }
  for (const auto &[name, kernel] : unclaimed)
    diff.changes.push_back({Kind::Removed, target.name, kernel->name});
}

Diff::Diff(const Build &before, const Build &after) : parts(diffOutlines(before, after)) {
  std::map<std::pair<Capability, std::string_view>, const Target *> targets;
  for (const Build *build : {&before, &after})
    for (const Survey &survey : build->surveys)
      targets[{survey.target->capability, survey.target->name}] = survey.target;
  for (const auto &[order, target] : targets)
    diffTarget(kernelsFor(before.surveys, *target), kernelsFor(after.surveys, *target), *target,
               *this);
  for (KernelChange &change : changes)
    change.label = after.surveys.front().display(change.name);
  for (auto [side, build] : {std::pair("old", &before), {"new", &after}})
    for (const std::string &line : describeWarningGaps(build->surveys))
      warningGaps.push_back(fmt::format("in the {} build, {}", side, line));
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

static std::string printDetails(const KernelChange &change) {
  std::vector<std::string> details;
  if (change.codeChanged)
    details.emplace_back(change.moved.empty() ? "code only" : "code");
  for (const KernelChange::Figure &figure : change.moved)
    details.push_back(fmt::format("{} {} -> {}", figure.name, figure.before, figure.after));
  if (!change.spills.empty())
    details.push_back("spills " + change.spills);
  return fmt::to_string(fmt::join(details, ", "));
}

static std::string printCounts(const Diff &diff) {
  auto count = [&](Kind kind) {
    return std::ranges::count(diff.changes, kind, &KernelChange::kind);
  };
  return fmt::format("{} added, {} removed, {} changed, {} unchanged", count(Kind::Added),
                     count(Kind::Removed), count(Kind::Changed), diff.unchanged);
}

std::string printText(const Diff &diff) {
  TextTable table;
  for (const KernelChange &change : diff.changes)
    table.add({nameOf(change.kind), change.target, change.label, printDetails(change)});
  return table.str() + printCounts(diff) + '\n' + printParts(diff.parts);
}

std::string printMarkdown(const Diff &diff) {
  auto touchesSpills = [](const KernelChange &change) {
    return !change.spills.empty() || std::ranges::any_of(change.moved, [](const auto &figure) {
      return contains(figure.name, "spill") || figure.name == "stack" || figure.name == "remarks";
    });
  };
  MarkdownReport report{.header = {"kernel", "target", "change", "details"},
                        .summary = printCounts(diff),
                        .notes = diff.warningGaps};
  for (bool isUrgent : {true, false})
    for (const KernelChange &change : diff.changes)
      if (touchesSpills(change) == isUrgent)
        report.rows.push_back(
            {escapeMarkdown(change.label), change.target, nameOf(change.kind),
             fmt::format("{0}{1}{0}", isUrgent ? "**" : "", escapeMarkdown(printDetails(change)))});
  std::string parts = printParts(diff.parts);
  for (std::string_view line : split(parts, "\n"))
    report.notes.emplace_back(trim(line));
  return report.str();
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
