#include "compiler/spills/BuildWarnings.h"

#include "compiler/ptxas/InstalledToolkits.h"
#include "compiler/spills/Reassembly.h"
#include "compiler/spills/WarningRecord.h"
#include "support/Parallel.h"
#include "support/Text.h"

#include <fmt/ranges.h>

namespace warpsmith::spills {

/// As much PTX as ptxas assembles in a few seconds.
constexpr uint64_t quickPtxBytes = 2 << 20;

namespace {

using Kernels = std::vector<Measurement *>;

/// A cubin to assemble again.
struct Job {
  /// What has the PTX that it was built from.
  const Source *input = nullptr;
  std::string flags;
  const ptxas::Toolkit *toolkit = nullptr;
  /// Why the job gave no rows, if it gives none.
  WarningGap gap = WarningGap::None;
  std::string rows;
};

} // namespace

static uint64_t ptxBytes(const Source &source) {
  const std::optional<binary::Image> &packed = source.packedPtx;
  return packed ? std::max<uint64_t>(packed->unpackedSize, packed->stored.view.size())
                : source.ptx->text().size();
}

static bool isSameCode(const binary::Program &one, const binary::Program &other) {
  return std::ranges::equal(one.code, other.code, {}, &binary::FunctionCode::hash,
                            &binary::FunctionCode::hash);
}

/// Whatever goes wrong, the figures stand, and only the warnings stay unknown.
static void assembleAgain(const Source &built, Job &job, const char *moreFlags = "") try {
  // A copy is unpacked, so that a library's PTX is never all in memory.
  Source copy{.label = job.input->label, .ptxasFlags = job.flags + moreFlags};
  copy.setPtx(job.input->ptxText());
  Reassembly assembly = reassemble(copy, *built.writtenFor, *job.toolkit);
  binary::Program program(assembly.cubin);
  job.gap = WarningGap::OtherCode;
  if (built.cubin->read([&](auto bytes) { return isSameCode(binary::Program(bytes), program); })) {
    job.rows = printRecordRows(program, assembly.log, assembly.report);
    job.gap = WarningGap::None;
  }
} catch (const Error &) {
  job.gap = WarningGap::OtherCode;
}

namespace {

class WarningFinder {
public:
  WarningFinder(std::span<const Source> sources, const SurveyOptions &options) : options(options) {
    std::set<std::filesystem::path> objects(options.objects.begin(), options.objects.end());
    for (const Source &source : sources) {
      objects.insert(source.files.begin(), source.files.end());
      if (source.hasPtx())
        ptxByUnit.emplace(source.unit, &source);
      if (source.cubin && contains(source.ptxasFlags, "--compile-only"))
        relocatable[source.writtenFor].push_back(&source);
    }
    for (const std::filesystem::path &object : objects)
      records.addObject(object);
  }

  void run(std::map<const Source *, Kernels> byCubin) {
    std::map<const Source *, std::vector<const Job *>> needs;
    for (auto &[source, kernels] : byCubin) {
      applyRecords(kernels, WarningGap::NoPtx);
      if (!kernels.empty())
        needs[source] = planFor(*kernels.front());
    }
    assembleAll();
    for (const auto &[source, needed] : needs) {
      WarningGap gap = WarningGap::NoPtx;
      for (const Job *job : needed)
        gap = std::max(gap, job->gap);
      applyRecords(byCubin[source], gap);
    }
  }

private:
  /// Leaves the kernels whose warnings are still not known, and gives them `gap` as the reason.
  void applyRecords(Kernels &kernels, WarningGap gap) const {
    for (Measurement *kernel : kernels)
      kernel->warningGap = gap;
    records.apply(kernels);
    std::erase_if(kernels, [](const Measurement *kernel) { return kernel->knowsWarnings(); });
  }

  /// The jobs that tell the warnings of the kernel's cubin.
  std::vector<const Job *> planFor(const Measurement &kernel) {
    const Source &built = *kernel.source;
    if (const Source *input = findInput(kernel))
      return {&addJob(built, *input, kernel.ptxasVersion, kernel.ptxasFlags.value_or(""))};
    // Device-linked code has no PTX, but what it was linked from may.
    auto [parts, isNew] = linkInputs.try_emplace(built.writtenFor);
    if (isNew)
      for (const Source *part : relocatable[built.writtenFor]) {
        auto versionOf = [](auto bytes) { return binary::Cubin(bytes).ptxasVersion; };
        std::string version = reading(*part, [&] { return part->cubin->read(versionOf); });
        parts->second.push_back(&addJob(*part, *part, version, ""));
      }
    return parts->second;
  }

  /// The cubin's own PTX or, as with `arch=compute_80,code=sm_86`, its virtual architecture's.
  const Source *findInput(const Measurement &kernel) const {
    if (kernel.source->hasPtx())
      return kernel.source;
    auto [first, last] = ptxByUnit.equal_range(kernel.source->unit);
    for (const auto &[unit, other] : std::ranges::subrange(first, last))
      if (other->writtenFor->capability == Capability::fromNumber(kernel.virtualArchitecture) &&
          other->writtenFor->assemblesFor(*kernel.source->writtenFor))
        return other;
    return nullptr;
  }

  const Job &addJob(const Source &built, const Source &input, const std::string &version,
                    const std::string &cubinFlags) {
    if (!installed)
      installed.emplace(options.ptxas);
    auto [toolkit, isNew] = toolkits.try_emplace(version);
    if (isNew)
      toolkit->second = installed->withVersion(version);
    return jobs[&built] = {&input, input.packedPtx ? input.ptxasFlags : cubinFlags,
                           toolkit->second ? &*toolkit->second : nullptr,
                           toolkit->second ? WarningGap::TooLarge : WarningGap::NoPtxas};
  }

  void assembleAll() {
    std::vector<std::pair<const Source *, Job *>> ready;
    uint64_t bytes = 0;
    for (auto &[built, job] : jobs)
      if (job.toolkit) {
        ready.emplace_back(built, &job);
        bytes += ptxBytes(*job.input);
      }
    if (!options.wantsAllWarnings && bytes > quickPtxBytes)
      return;
    parallelFor(ready.size(), [&](size_t i) {
      auto [built, job] = ready[i];
      // Recent versions of Triton pass this flag, and the cubin does not record it.
      if (!built->configuration.empty())
        assembleAgain(*built, *job, " --regAllocOptLevel=2");
      if (job->gap != WarningGap::None)
        assembleAgain(*built, *job);
    });
    for (const auto &[built, job] : ready)
      records.addRows(job->rows);
  }

  const SurveyOptions &options;
  std::multimap<size_t, const Source *> ptxByUnit;
  /// Separately compiled code that has its PTX, and the jobs for it.
  std::map<const Target *, std::vector<const Source *>> relocatable;
  std::map<const Target *, std::vector<const Job *>> linkInputs;
  std::optional<ptxas::InstalledToolkits> installed;
  std::map<std::string, std::optional<ptxas::Toolkit>> toolkits;
  std::map<const Source *, Job> jobs;
  WarningRecords records;
};

} // namespace

void findBuildWarnings(std::span<Survey> surveys, std::span<const Source> sources,
                       const SurveyOptions &options) {
  std::map<const Source *, Kernels> byCubin;
  for (Survey &survey : surveys)
    for (Measurement &kernel : survey.kernels)
      if (kernel.reading == Reading::Cubin && !kernel.isKnownByPtx())
        byCubin[kernel.source].push_back(&kernel);
  WarningFinder(sources, options).run(std::move(byCubin));
}

std::string_view explain(WarningGap gap) {
  switch (gap) {
  case WarningGap::None:
    return "";
  case WarningGap::NoPtx:
    return "the machine code has no PTX beside it, and `spills record` has no record of its build";
  case WarningGap::NoPtxas:
    return "the ptxas that built the machine code was not found; name it with --ptxas";
  case WarningGap::TooLarge:
    return "there is much PTX to assemble; pass --warnings to wait for that";
  case WarningGap::OtherCode:
    return "the PTX beside the machine code does not assemble to that code";
  }
  return "";
}

std::vector<std::string> describeWarningGaps(std::span<const Survey> surveys) {
  struct Group {
    int64_t kernels = 0;
    std::set<std::string_view> versions;
  };
  std::map<WarningGap, Group> groups;
  for (const Survey &survey : surveys)
    for (const Measurement &kernel : survey.kernels)
      if (!kernel.knowsWarnings()) {
        ++groups[kernel.warningGap].kernels;
        groups[kernel.warningGap].versions.insert(kernel.ptxasVersion);
      }
  std::vector<std::string> lines;
  for (const auto &[gap, group] : groups)
    lines.push_back(fmt::format("the warnings of ptxas {} are not known for {}: {}",
                                fmt::join(group.versions, ", "), counted(group.kernels, "kernel"),
                                explain(gap)));
  return lines;
}

} // namespace warpsmith::spills
