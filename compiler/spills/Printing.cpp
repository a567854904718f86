#include "compiler/spills/Printing.h"

#include "support/TextTable.h"

#include <fmt/format.h>

namespace warpsmith::spills {

using report::Json, report::Object;

std::string printOptional(std::optional<int64_t> figure) {
  return figure ? std::to_string(*figure) : "-";
}

std::string printSpills(const Measurement &kernel) {
  const runtime::KernelResources &resources = kernel.resources;
  if (resources.spillStores == 0 && resources.spillLoads == 0)
    return "0";
  return fmt::format("{}/{}", resources.spillStores, resources.spillLoads);
}

std::string printShared(const Measurement &kernel) {
  return std::to_string(kernel.sharedBytes()) + (kernel.dynamicShared ? "" : "+?");
}

std::string printBlocks(const Measurement &kernel) {
  return (kernel.blocksPerSm && !kernel.dynamicShared ? "<=" : "") +
         printOptional(kernel.blocksPerSm);
}

static std::string mmaOf(const Measurement &kernel) {
  return kernel.source->ptx->mmaInstruction(*kernel.entry);
}

std::string printKernelTable(const Survey &survey) {
  bool hasOpKinds = std::ranges::any_of(
      survey.kernels, [](const Measurement &kernel) { return kernel.source->kernel.has_value(); });
  TextTable table(hasOpKinds ? "llllrrrrrrr" : "llrrrrrrr");
  auto addRow = [&](TextTable::Row row) {
    if (!hasOpKinds)
      row.erase(row.begin() + 1, row.begin() + 3);
    table.add(std::move(row));
  };
  addRow({"kernel", "op-kind", "schedule", "mma", "threads", "registers", "spills", "stack",
          "shared", "blocks/SM", "jit_local"});
  std::string remarks;
  for (const Measurement &kernel : survey.kernels) {
    const std::optional<runtime::Kernel> &own = kernel.source->kernel;
    std::string mma = mmaOf(kernel);
    addRow({kernel.name, own ? own->opKind : "-", own ? own->candidate : "-",
            mma.empty() ? "none" : mma, printOptional(kernel.threads),
            std::to_string(kernel.resources.registers), printSpills(kernel),
            std::to_string(kernel.resources.stack), printShared(kernel), printBlocks(kernel),
            printOptional(kernel.jitLocal)});
    for (const std::string &remark : kernel.resources.remarks)
      remarks += "  " + printable(kernel.name + ": " + remark) + '\n';
  }
  return table.str("  ") + remarks;
}

Json kernelJson(const Measurement &kernel) {
  const Source &source = *kernel.source;
  Object identity{{"name", kernel.name}, {"symbol", kernel.entry->symbol}};
  if (!kernel.failure.empty())
    return identity + Object{{"error", kernel.failure}};
  if (const std::optional<runtime::Kernel> &own = source.kernel)
    identity = identity + Object{{"op_kind", Json::unlessEmpty(own->opKind)},
                                 {"schedule", Json::unlessEmpty(own->candidate)},
                                 {"tier", Json::unlessEmpty(own->tier)}};
  return identity + Object{{"mma", Json::unlessEmpty(mmaOf(kernel))},
                           {"threads", kernel.threads},
                           {"registers", kernel.resources.registers},
                           {"spill_stores", kernel.resources.spillStores},
                           {"spill_loads", kernel.resources.spillLoads},
                           {"stack", kernel.resources.stack},
                           {"static_shared", kernel.resources.staticShared},
                           {"dynamic_shared", kernel.dynamicShared},
                           {"blocks_per_sm", kernel.blocksPerSm},
                           {"jit_local", kernel.jitLocal},
                           {"remarks", kernel.resources.remarks},
                           {"digest", kernel.digest()}};
}

Object surveyJson(const Survey &survey) {
  return {{"target", survey.target->name},
          {"ptxas", Json::unlessEmpty(survey.ptxasVersion)},
          {"card", survey.card ? survey.card->str() : Json()}};
}

} // namespace warpsmith::spills
