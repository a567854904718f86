#include "compiler/spills/Printing.h"

#include "compiler/spills/BuildWarnings.h"
#include "compiler/spills/RegisterCap.h"
#include "support/TextTable.h"

#include <fmt/ranges.h>

namespace warpsmith::spills {

using report::Json, report::Object;

std::string printFigure(std::optional<int64_t> figure) {
  return figure ? std::to_string(*figure) : "unknown";
}

std::string printOptional(std::optional<int64_t> figure) {
  return figure ? std::to_string(*figure) : "-";
}

std::string printMoved(const binary::Moved &moved) {
  return moved.total() ? fmt::format("{}/{}", moved.stores, moved.loads) : "0";
}

std::string printSpills(const Measurement &kernel) {
  const binary::Kernel &code = kernel.code;
  std::string local = code.spills ? printMoved(*code.spills) : printFigure(std::nullopt);
  return code.sharedSpills.total() ? fmt::format("{}+{}s", local, printMoved(code.sharedSpills))
                                   : local;
}

std::string printShared(const Measurement &kernel) {
  return std::to_string(kernel.sharedBytes()) + (kernel.dynamicShared ? "" : "+?");
}

std::string printBlocks(const Measurement &kernel) {
  return (kernel.blocksPerSm && !kernel.dynamicShared ? "<=" : "") +
         printOptional(kernel.blocksPerSm);
}

std::string printReading(const Measurement &kernel, const Target &target) {
  const Target &written = *kernel.source->writtenFor;
  return (kernel.reading == Reading::Ptx ? "PTX" : "machine code") +
         (written == target ? "" : " for " + written.name);
}

static std::set<std::string> readingsOf(const Survey &survey) {
  std::set<std::string> readings;
  for (const Measurement &kernel : survey.kernels)
    readings.insert(printReading(kernel, *survey.target));
  return readings;
}

std::string printReadings(const Survey &survey) {
  return survey.kernels.empty() ? "nothing"
                                : fmt::to_string(fmt::join(readingsOf(survey), " and "));
}

std::vector<std::string> notesOn(const Measurement &kernel) {
  std::vector<std::string> notes = kernel.remarks;
  if (const binary::Moved &moved = kernel.code.sharedSpills; moved.total())
    notes.push_back(fmt::format("spills into shared memory: {} bytes stored, {} loaded",
                                moved.stores, moved.loads));
  for (const std::string &cause : kernel.code.whyUnknown)
    notes.push_back("unknown: " + cause);
  return notes;
}

/// Machine code tells only the family.
static std::string mmaOf(const Measurement &kernel) {
  constexpr const char *families[] = {"", "mma", "wgmma", "tcgen05.mma"};
  return kernel.entry ? kernel.source->ptx->mmaInstruction(*kernel.entry)
                      : families[static_cast<int>(kernel.code.mma)];
}

std::string printKernelTable(const Survey &survey) {
  bool hasOpKinds = std::ranges::any_of(
      survey.kernels, [](const Measurement &kernel) { return kernel.source->kernel.has_value(); });
  bool isMixed = readingsOf(survey).size() > 1;
  TextTable table(hasOpKinds ? "llllrrrrrrr" : "llrrrrrrr");
  auto addRow = [&](TextTable::Row row) {
    if (!hasOpKinds)
      row.erase(row.begin() + 1, row.begin() + 3);
    if (!isMixed)
      row.pop_back();
    table.add(std::move(row));
  };
  addRow({"kernel", "op-kind", "schedule", "mma", "threads", "registers", "spills", "stack",
          "shared", "blocks/SM", "jit_local", "read from"});
  std::string notes;
  for (const Measurement &kernel : survey.kernels) {
    const std::optional<runtime::Kernel> &own = kernel.source->kernel;
    std::string mma = mmaOf(kernel), name = survey.display(kernel.name);
    addRow({name, own ? own->opKind : "-", own ? own->candidate : "-", mma.empty() ? "none" : mma,
            printOptional(kernel.threads), printFigure(kernel.code.registers), printSpills(kernel),
            printFigure(kernel.code.stack), printShared(kernel), printBlocks(kernel),
            printOptional(kernel.jitLocal), printReading(kernel, *survey.target)});
    for (const std::string &note : notesOn(kernel))
      notes += printableLine(1, name + ": " + note);
  }
  return table.str("  ") + notes;
}

Object kernelMembers(const Measurement &kernel) {
  const Source &source = *kernel.source;
  const binary::Kernel &code = kernel.code;
  Object identity{{"name", kernel.name}, {"symbol", code.symbol}};
  if (!kernel.failure.empty())
    return identity + Object{{"error", kernel.failure}};
  if (const std::optional<runtime::Kernel> &own = source.kernel)
    identity = identity + Object{{"op_kind", Json::unlessEmpty(own->opKind)},
                                 {"schedule", Json::unlessEmpty(own->candidate)},
                                 {"tier", Json::unlessEmpty(own->tier)}};
  return std::move(identity) +
         Object{
             {"mma", Json::unlessEmpty(mmaOf(kernel))},
             {"threads", kernel.threads},
             {"registers", code.registers},
             {"register_cap", RegisterCap(kernel).registers},
             {"spill_stores", code.spills ? code.spills->stores : Json()},
             {"spill_loads", code.spills ? code.spills->loads : Json()},
             {"shared_spill_stores", code.sharedSpills.stores},
             {"shared_spill_loads", code.sharedSpills.loads},
             {"stack", code.stack},
             {"static_shared", code.staticShared},
             {"dynamic_shared", kernel.dynamicShared},
             {"blocks_per_sm", kernel.blocksPerSm},
             {"jit_local", kernel.jitLocal},
             {"remarks", kernel.remarks},
             {"why_warnings_unknown", Json::unlessEmpty(std::string(explain(kernel.warningGap)))},
             {"why_unknown", code.whyUnknown},
             {"digest", kernel.digest()},
             {"input", source.label},
             {"read_from", kernel.reading == Reading::Ptx ? "ptx" : "cubin"},
             {"built_for", source.writtenFor->name},
             {"ptxas", kernel.ptxasVersion},
             {"copies", kernel.copies}};
}

Json kernelJson(const Measurement &kernel) { return kernelMembers(kernel); }

Object surveyJson(const Survey &survey) {
  return {{"target", survey.target->name},
          {"ptxas", Json::unlessEmpty(survey.ptxasVersion)},
          {"card", survey.card ? survey.card->str() : Json()}};
}

} // namespace warpsmith::spills
