#include "compiler/spills/OutlineDiff.h"

#include <algorithm>

namespace warpsmith::spills {

namespace {

/// A bundle's kernels that were surveyed.
struct SurveyedKernels {
  /// Maps a kernel's target and name in the manifest to its name in the survey.
  std::map<std::pair<std::string, std::string>, std::string> names;
  std::set<std::string> targets;
};

} // namespace

static std::map<std::filesystem::path, SurveyedKernels> coverageOf(const Build &build) {
  std::map<std::filesystem::path, SurveyedKernels> bundles;
  for (const Survey &survey : build.surveys)
    for (const Measurement &each : survey.kernels)
      if (const Source &source = *each.source; source.kernel) {
        SurveyedKernels &coverage = bundles[source.bundle];
        coverage.names[{source.writtenFor->name, source.kernel->name}] = each.name;
        coverage.targets.insert(source.writtenFor->name);
      }
  return bundles;
}

/// A weight may be packed for one target alone.
static std::map<PartName, const Part *> partsFor(const Outline &outline,
                                                 const std::set<std::string> &targets) {
  auto isWanted = [&](const auto &kernel) { return targets.contains(kernel.first); };
  std::map<PartName, const Part *> parts;
  for (const auto &[name, part] : outline.parts)
    if (name.target.empty() ? part.kernels.empty() || std::ranges::any_of(part.kernels, isWanted)
                            : targets.contains(name.target))
      parts.emplace(name, &part);
  return parts;
}

static std::vector<PartChange::Field> diffFields(const Part &before, const Part &after) {
  std::map<std::string, std::string> unclaimed(before.fields.begin(), before.fields.end());
  std::vector<PartChange::Field> fields;
  for (const auto &[name, value] : after.fields)
    if (auto old = unclaimed.extract(name); !old || old.mapped() != value)
      fields.push_back({name, old ? std::optional(old.mapped()) : std::nullopt, value});
  for (const auto &[name, value] : before.fields)
    if (unclaimed.contains(name))
      fields.push_back({name, value, std::nullopt});
  return fields;
}

static void diffBundle(const Outline &before, const Outline &after, const std::string &bundle,
                       const SurveyedKernels &shared, std::vector<PartChange> &changes) {
  std::map<PartName, const Part *> unclaimed = partsFor(before, shared.targets);
  for (const auto &[name, part] : partsFor(after, shared.targets)) {
    PartChange change{ChangeKind::Added, bundle, name};
    if (auto old = unclaimed.extract(name)) {
      change.kind = ChangeKind::Changed;
      change.fields = diffFields(*old.mapped(), *part);
      if (change.fields.empty())
        continue;
    }
    for (const auto &kernel : part->kernels)
      if (auto found = shared.names.find(kernel); found != shared.names.end())
        change.kernels.insert(found->second);
    changes.push_back(std::move(change));
  }
  for (const auto &[name, part] : unclaimed)
    changes.push_back({ChangeKind::Removed, bundle, name});
}

std::vector<PartChange> diffOutlines(const Build &before, const Build &after) {
  if (before.outlines.empty() || after.outlines.empty())
    return {};
  bool areSingle = before.outlines.size() == 1 && after.outlines.size() == 1;
  auto nameIn = [&](const Build &build, const Outline &outline) -> std::string {
    return areSingle ? "" : outline.path.lexically_relative(build.path);
  };
  std::map<std::string, const Outline *> unclaimed;
  for (const Outline &outline : before.outlines)
    unclaimed[nameIn(before, outline)] = &outline;

  const PartName whole{Section::Interface, "", "bundle"};
  auto oldCoverage = coverageOf(before), newCoverage = coverageOf(after);
  std::vector<PartChange> changes;
  for (const Outline &outline : after.outlines) {
    std::string bundle = nameIn(after, outline);
    auto old = unclaimed.extract(bundle);
    if (!old) {
      changes.push_back({ChangeKind::Added, bundle, whole});
      continue;
    }
    // Compare only common targets. The kernel diff already reports the others.
    SurveyedKernels &shared = newCoverage[outline.path];
    std::erase_if(shared.targets, [&](const std::string &target) {
      return !oldCoverage[old.mapped()->path].targets.contains(target);
    });
    diffBundle(*old.mapped(), outline, bundle, shared, changes);
  }
  for (const auto &[bundle, outline] : unclaimed)
    changes.push_back({ChangeKind::Removed, bundle, whole});
  return changes;
}

} // namespace warpsmith::spills
