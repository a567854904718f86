#include "compiler/spills/Choice.h"

#include "support/Error.h"

#include <climits>

namespace warpsmith::spills {

using Builds = std::vector<Source *>;

static std::vector<Builds> unitsOf(std::span<Source> sources) {
  std::map<size_t, Builds> byNumber;
  for (Source &source : sources)
    if (!source.isLeftover)
      byNumber[source.unit].push_back(&source);
  std::vector<Builds> units;
  for (auto &[number, builds] : byNumber)
    units.push_back(std::move(builds));
  return units;
}

/// PTX for a target that the table lacks goes to the oldest one that can stand in. PTX beside a
/// cubin for the same cards is only the fallback for later ones, and has no target of its own.
static const Target *ownTarget(const Source &source, const Builds &unit) {
  const Target &written = *source.writtenFor;
  if (source.cubin)
    return &written;
  if (std::ranges::any_of(unit, [&](const Source *other) {
        return other->cubin && other->writtenFor->capability == written.capability;
      }))
    return nullptr;
  if (findTarget(written.name))
    return &written;
  for (const Target &target : allTargets())
    if (written.assemblesFor(target))
      return &target;
  refuse("'{}' is PTX for {}, which assembles for none of the targets that `warpsmith targets` "
         "lists",
         source.label, written.name);
}

TargetList ownTargets(std::span<Source> sources) {
  std::map<std::pair<Capability, std::string_view>, const Target *> sorted;
  for (const Builds &unit : unitsOf(sources))
    for (const Source *source : unit)
      if (const Target *target = ownTarget(*source, unit))
        sorted[{target->capability, target->name}] = target;
  if (sorted.empty())
    refuse("the input has no kernels");
  TargetList targets;
  for (const auto &[order, target] : sorted)
    targets.push_back(target);
  return targets;
}

static Choice bestReading(Source &source, const Target &target, const ChoiceRules &rules) {
  const Target &written = *source.writtenFor;
  bool isExact = written == target;
  bool prefersPtx = rules.prefersPtx || (source.kernel && rules.prefersOwnPtx);
  Choice best{&source, Reading::LeftOut, {false, INT_MIN}};
  auto offer = [&](Reading reading, std::optional<int> fit) {
    std::pair rank((reading == Reading::Ptx) == prefersPtx, isExact ? INT_MAX : fit.value_or(0));
    if ((isExact || fit) && rank > best.rank)
      best = {&source, reading, rank};
  };
  // For another target, Warpsmith's own kernels show what its ptxas makes of them.
  if (source.cubin && (isExact || !source.kernel))
    offer(Reading::Cubin, isExact ? std::nullopt : written.cubinFit(target.capability));
  if (source.hasPtx() && written.assemblesFor(target))
    offer(Reading::Ptx, written.ptxFit(target.capability));
  return best;
}

std::vector<Choice> chooseSources(std::span<Source> sources, const Target &target,
                                  const ChoiceRules &rules) {
  std::vector<Choice> chosen;
  for (const Builds &unit : unitsOf(sources)) {
    if (rules.ownOnly && std::ranges::none_of(unit, [&](const Source *source) {
          return ownTarget(*source, unit) == &target;
        }))
      continue;
    std::vector<Choice> choices;
    for (Source *source : unit)
      choices.push_back(bestReading(*source, target, rules));
    Choice best = std::ranges::max(choices, {}, &Choice::rank);
    for (const Choice &choice : choices)
      if (choice.rank == best.rank && choice.source->writtenFor == best.source->writtenFor)
        chosen.push_back(choice);
  }
  return chosen;
}

} // namespace warpsmith::spills
