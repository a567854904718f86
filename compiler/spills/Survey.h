// Measures what every entry of some sources costs on each target.

#pragma once

#include "compiler/spills/Source.h"
#include "compiler/targets/Selection.h"

namespace warpsmith::spills {

/// One entry on one target. It points into its source. What was not measured is absent, never 0.
struct Measurement {
  std::string name;
  const Source *source = nullptr;
  const ptxas::PtxEntry *entry = nullptr;
  /// ptxas's refusal of the source. If there is one, no figure is valid.
  std::string failure;
  runtime::KernelResources resources;
  std::optional<int64_t> threads, dynamicShared;
  /// Only an upper bound while `dynamicShared` is unknown.
  std::optional<int64_t> blocksPerSm;
  /// Local memory per thread after the driver has compiled the PTX for a card.
  std::optional<int64_t> jitLocal;

  int64_t sharedBytes() const { return resources.staticShared + dynamicShared.value_or(0); }
  /// The digest of its code: see `ptxas::entryDigest`.
  std::string digest() const;
};

struct Survey {
  const Target *target = nullptr;
  std::string ptxasVersion;
  /// The card behind the `jitLocal` figures.
  std::optional<Capability> card;
  /// Sorted by name.
  std::vector<Measurement> kernels;
  /// Each of ptxas's refusals, once.
  std::vector<std::string> failures;
  /// What the user should know, such as sources that cannot be assembled for the target.
  std::vector<std::string> notes;

  const Measurement *find(std::string_view name) const;
  /// Refuses if ptxas rejected a source, or if there is no entry.
  void requireComplete() const;
};

struct SurveyOptions {
  /// None means each source's own.
  TargetList targets;
  /// If set, this ptxas assembles everything. Otherwise a bundle's recorded figures are used for
  /// its own targets, and the default ptxas assembles the rest.
  std::filesystem::path ptxas;
  /// The block size of entries that state none.
  std::optional<int64_t> threads;
};

/// One survey per target. Assembles in parallel, through the cache.
std::vector<Survey> survey(std::span<const Source> sources, const SurveyOptions &options);

} // namespace warpsmith::spills
