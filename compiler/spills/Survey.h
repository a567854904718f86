// Measures what every kernel of some sources costs on each target.

#pragma once

#include "compiler/binary/Kernel.h"
#include "compiler/ptxas/Toolkit.h"
#include "compiler/spills/Choice.h"
#include "compiler/spills/DisplayNames.h"

namespace warpsmith::spills {

/// Why it is not known whether ptxas warned of a kernel.
enum class WarningGap : uint8_t { None, NoPtx, NoPtxas, TooLarge, OtherCode };

/// One kernel on one target. It points into its source. What was not measured is absent, never 0.
struct Measurement : Choice {
  int64_t sharedBytes() const { return code.staticShared + dynamicShared.value_or(0); }
  bool spills() const { return (code.spills && code.spills->total()) || code.sharedSpills.total(); }
  bool hasUnknownFigure() const { return !code.whyUnknown.empty(); }
  bool knowsWarnings() const { return warningGap == WarningGap::None; }
  /// Whether its PTX tells what it is: that was assembled here, or Warpsmith wrote it.
  bool isKnownByPtx() const { return reading == Reading::Ptx || source->kernel; }
  /// The digest of its PTX in that case (see `ptxas::entryDigest`), or else of its machine code.
  std::string digest() const;

  /// Unique within its survey.
  std::string name;
  /// With parameters and the numbers of lambdas: the same only for builds of one kernel.
  std::string signature;
  /// Its PTX, if that is at hand.
  const ptxas::PtxEntry *entry = nullptr;
  /// ptxas's refusal of the source. If there is one, no figure is valid.
  std::string failure;
  binary::Kernel code;
  /// False for separately compiled code that has not been through the device linker.
  bool isLinked = true;
  WarningGap warningGap = WarningGap::None;
  /// That of the PTX that its machine code was built from, as in 80.
  uint16_t virtualArchitecture = 0;
  /// How often the inputs hold this very code.
  int copies = 1;
  std::string ptxasVersion;
  std::optional<std::string> ptxasFlags;
  /// What is wrong with it, other than its figures. Each reads `CODE: words`.
  std::vector<std::string> remarks;
  std::optional<int64_t> threads, dynamicShared;
  /// Only an upper bound while `dynamicShared` is unknown.
  std::optional<int64_t> blocksPerSm;
  /// Local memory per thread after the driver has compiled the PTX for a card.
  std::optional<int64_t> jitLocal;
};

struct Survey {
  const Measurement *find(std::string_view name) const;
  /// Refuses if ptxas rejected a source, or if there is no kernel.
  void requireComplete() const;
  std::string display(std::string_view name) const {
    return showsFullNames ? std::string(name) : shortened(name);
  }

  const Target *target = nullptr;
  /// Comma-separated, if its kernels come from several. Those that a filter took out count too.
  std::string ptxasVersion;
  /// The one that assembled PTX, if any was.
  std::optional<ptxas::Toolkit> toolkit;
  /// The card behind the `jitLocal` figures.
  std::optional<Capability> card;
  /// Sorted by name.
  std::vector<Measurement> kernels;
  /// Those of the inputs that have no code for the target. They have a name, and no figures.
  std::vector<Measurement> leftOut;
  /// Each of ptxas's refusals, once.
  std::vector<std::string> failures;
  /// What the user should know, such as sources that cannot be assembled for the target.
  std::vector<std::string> notes;
  bool showsFullNames = false;
};

struct SurveyOptions {
  /// None means each source's own.
  TargetList targets;
  /// For whatever is assembled. With either, Warpsmith's own kernels are assembled again.
  std::filesystem::path ptxas;
  std::vector<std::string> ptxasFlags;
  /// Assembles the PTX even where there is machine code.
  bool prefersPtx = false;
  /// Assembles the PTX beside machine code for ptxas's warnings, however long that takes.
  bool wantsAllWarnings = false;
  /// Objects that the inputs were linked from, which may have a record of those warnings.
  std::vector<std::string> objects;
  /// The block size of kernels that state none.
  std::optional<int64_t> threads;
  KernelFilter filter;
  bool showsFullNames = false;
};

/// One survey per target. Reads and assembles in parallel, the latter through the cache.
std::vector<Survey> survey(std::span<Source> sources, const SurveyOptions &options);

/// One survey for each ptxas behind the kernels of `whole`, since each has a table of its own.
std::vector<Survey> splitByPtxas(Survey whole);

} // namespace warpsmith::spills
