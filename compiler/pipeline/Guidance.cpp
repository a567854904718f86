#include "compiler/pipeline/Guidance.h"

#include "support/Error.h"
#include "support/TextTable.h"

using namespace mlir;

namespace warpsmith {

using arbiter::Arbiter;
using arbiter::CustomKernel;

std::vector<CustomKernel> readCustomKernels(Session &session, ArrayRef<std::string> files) {
  std::vector<CustomKernel> customs;
  for (const std::string &file : files) {
    FailureOr<CustomKernel> custom = CustomKernel::read(file, session.context);
    session.require(custom);
    for (const CustomKernel &earlier : customs)
      if (earlier.name == custom->name)
        refuse("the candidates '{}' and '{}' would both be called {}; rename one", earlier.file,
               file, earlier.name);
    customs.push_back(std::move(*custom));
  }
  return customs;
}

/// Refuses a force for an instruction that the target lacks, by naming the missing feature.
static void refuseMissingFeature(const arbiter::Force &force, const Target &target) {
  if (llvm::any_of(schedules::allSchedules(), [&](auto *each) { return force.names(*each); }))
    return;
  for (const FeatureInfo &info : allFeatures())
    if (info.name == llvm::join(force.words, "-") && !target.has(info.feature))
      refuse("--force {}: {}", force.text, whyLacks(target, info.feature));
}

Guidance::Guidance(Session &session, const CompileOptions &options)
    : forces(options.forces.begin(), options.forces.end()),
      customs(readCustomKernels(session, options.candidates)), session(session),
      fileName(options.tuning) {
  for (const arbiter::Force &force : forces)
    for (const Target *target : options.targets)
      refuseMissingFeature(force, *target);
  if (fileName.empty())
    return;
  file = fileName == "none" ? arbiter::Records() : arbiter::readRecords(fileName);
  for (const std::string &problem : file->problems)
    session.notify(fmt::format("warning: {}; the cost model takes over", printable(problem)));
}

void Guidance::reportRecords(ArrayRef<const Arbiter *> arbiters) const {
  bool isAnyFound = false, isSimulated = false;
  for (const Arbiter *arbiter : arbiters) {
    for (const std::string &stale : arbiter->staleRecords())
      session.notify(fmt::format("warning: {}; the cost model takes over", printable(stale)));
    isAnyFound |= !arbiter->measurements().empty() || !arbiter->staleRecords().empty();
    for (const arbiter::Measurement &measurement : arbiter->measurements())
      isSimulated |= measurement.record->isSimulated;
  }
  if (isSimulated)
    session.notify(fmt::format(
        "warning: {} has times from the simulator, which say nothing of a card", fileName));
  if (isAnyFound)
    return;

  const schedules::Problem &problem = arbiters.front()->problem;
  auto pairOf = [](const std::string &card, const std::string &target) {
    return fmt::format("--card {} --target {}", card, target);
  };
  std::set<std::string> pairs;
  for (const arbiter::Record &record : file->records)
    pairs.insert(printable(pairOf(record.key.card, record.key.target)));
  std::string own = pairOf(problem.card.name, problem.target.name);
  session.notify(
      fmt::format("warning: no record of {} fits this model with {}: {}", fileName, own,
                  pairs.contains(own)
                      ? "they are for other ops or sizes; tune with the same --dim and --precision"
                      : "they are for " + llvm::join(pairs, ", ")));
}

void Guidance::reportUnused(ArrayRef<const Arbiter *> arbiters) const {
  if (file && !file->records.empty() && !arbiters.empty())
    reportRecords(arbiters);
  for (const CustomKernel &custom : customs) {
    std::string why;
    bool isEntered = false;
    for (const Arbiter *arbiter : arbiters) {
      for (const arbiter::Contender &contender : arbiter->contenders())
        isEntered |= contender.custom == &custom;
      for (const arbiter::Illegal &illegal : arbiter->illegal())
        if (illegal.name == custom.name)
          why = fmt::format("on {}: {}", arbiter->problem.target.name, illegal.reason);
    }
    if (!isEntered && !why.empty())
      session.notify(fmt::format("warning: {} is not used, as it is illegal {}", custom.name, why));
  }
}

} // namespace warpsmith
