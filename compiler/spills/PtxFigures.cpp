#include "compiler/spills/PtxFigures.h"

#include "compiler/spills/Reassembly.h"
#include "compiler/spills/Remarks.h"
#include "support/Parallel.h"

namespace warpsmith::spills {

namespace {

/// The kernels of one PTX module on one target.
struct Job {
  Survey *survey;
  const Source *source;
  std::vector<Measurement *> kernels;
  std::string failure, note;
};

} // namespace

static void assemble(Job &job) {
  const Source &source = *job.source;
  const ptxas::Toolkit &toolkit = *job.survey->toolkit;
  Reassembly assembly = reassemble(source, *job.survey->target, toolkit);
  if (!assembly.loweredTo.empty())
    job.note = fmt::format("'{}' is newer PTX than ptxas {} reads, so it is assembled as PTX {}",
                           source.label, toolkit.version, assembly.loweredTo);
  // A gate that overlooked an entry would pass whatever that entry did.
  for (const ptxas::PtxEntry &entry : source.ptx->entries())
    if (!assembly.report.contains(entry.symbol))
      refuse("there is no report on entry {} of '{}'", entry.symbol, source.label);
  if (source.ptx->entries().size() != assembly.report.size())
    refuse("'{}' has {} entries by ptxas's count, but {} could be read", source.label,
           assembly.report.size(), source.ptx->entries().size());

  binary::Program program = reading(source, [&] { return binary::Program(assembly.cubin); });
  std::map<std::string, binary::Kernel> built;
  for (binary::Kernel &code : readKernelsAndPtx(program))
    built[code.symbol] = code;
  RemarksBySymbol remarks = findRemarks(program, assembly.log, assembly.report);
  for (Measurement *kernel : job.kernels) {
    auto code = built.find(kernel->code.symbol);
    if (code == built.end())
      refuse("ptxas wrote no code for entry {} of '{}'", kernel->code.symbol, source.label);
    kernel->code = code->second;
    kernel->ptxasFlags = assembly.flags;
    addReport(*kernel, assembly.report.find(code->first)->second);
    kernel->remarks = remarks[code->first];
  }
}

static std::vector<Job> findJobs(std::span<Survey> surveys,
                                 std::span<const std::vector<Choice>> choices) {
  std::vector<Job> jobs;
  for (size_t i = 0; Survey &survey : surveys) {
    std::map<const Source *, std::vector<Measurement *>> bySource;
    // A file may seem to have no entry only because it was cut, which ptxas will notice.
    for (const Choice &choice : choices[i++])
      if (choice.reading == Reading::Ptx && !choice.source->packedPtx &&
          choice.source->ptx->entries().empty())
        bySource[choice.source];
    for (Measurement &kernel : survey.kernels)
      if (kernel.reading == Reading::Ptx)
        bySource[kernel.source].push_back(&kernel);
    for (auto &[source, kernels] : bySource)
      jobs.push_back({&survey, source, std::move(kernels)});
  }
  return jobs;
}

void measurePtx(std::span<Survey> surveys, std::span<const std::vector<Choice>> choices,
                const SurveyOptions &options) {
  std::vector<Job> jobs = findJobs(surveys, choices);
  if (jobs.empty())
    return;
  ptxas::Toolkit toolkit = ptxas::findToolkit(options.ptxas);
  toolkit.flags = options.ptxasFlags;
  for (Survey &survey : surveys)
    survey.toolkit = toolkit;
  parallelFor(jobs.size(), [&](size_t i) {
    try {
      assemble(jobs[i]);
    } catch (const Error &error) {
      jobs[i].failure = error.what();
    }
  });
  for (const Job &job : jobs) {
    if (!job.failure.empty())
      job.survey->failures.push_back(job.failure);
    if (!job.note.empty())
      job.survey->notes.push_back(job.note);
    for (Measurement *kernel : job.kernels) {
      kernel->failure = job.failure;
      kernel->ptxasVersion = toolkit.version;
    }
  }
}

} // namespace warpsmith::spills
