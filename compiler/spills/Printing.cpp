#include "compiler/spills/Printing.h"

#include "compiler/ptxas/PtxDigest.h"
#include "runtime/Json.h"
#include "support/TextTable.h"

#include <fmt/format.h>

namespace warpsmith::spills {

using runtime::jsonArray, runtime::jsonMember, runtime::jsonObject, runtime::jsonString;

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

std::optional<double> occupancy(const Measurement &kernel, const Target &target) {
  if (!kernel.blocksPerSm)
    return std::nullopt;
  int64_t warps = (*kernel.threads + Target::warpSize - 1) / Target::warpSize;
  return static_cast<double>(*kernel.blocksPerSm * warps * Target::warpSize) /
         target.maxThreadsPerSm;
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

std::string jsonOptional(std::optional<int64_t> figure) {
  return figure ? std::to_string(*figure) : "null";
}

std::string jsonStrings(std::span<const std::string> strings) {
  std::vector<std::string> elements;
  for (const std::string &string : strings)
    elements.push_back(jsonString(string));
  return jsonArray(elements);
}

std::string kernelJson(const Measurement &kernel) {
  const Source &source = *kernel.source;
  std::vector<std::string> members;
  auto text = [&](std::string_view key, std::string_view value) {
    members.push_back(jsonMember(key, value.empty() ? "null" : jsonString(value)));
  };
  auto figure = [&](std::string_view key, std::optional<int64_t> value) {
    members.push_back(jsonMember(key, jsonOptional(value)));
  };
  text("name", kernel.name);
  text("symbol", kernel.entry->symbol);
  if (!kernel.failure.empty()) {
    text("error", kernel.failure);
    return jsonObject(members);
  }
  if (source.kernel) {
    text("op_kind", source.kernel->opKind);
    text("schedule", source.kernel->candidate);
    text("tier", source.kernel->tier);
  }
  text("mma", mmaOf(kernel));
  figure("threads", kernel.threads);
  figure("registers", kernel.resources.registers);
  figure("spill_stores", kernel.resources.spillStores);
  figure("spill_loads", kernel.resources.spillLoads);
  figure("stack", kernel.resources.stack);
  figure("static_shared", kernel.resources.staticShared);
  figure("dynamic_shared", kernel.dynamicShared);
  figure("blocks_per_sm", kernel.blocksPerSm);
  figure("jit_local", kernel.jitLocal);
  members.push_back(jsonMember("remarks", jsonStrings(kernel.resources.remarks)));
  text("digest", ptxas::entryDigest(*source.ptx, *kernel.entry));
  return jsonObject(members);
}

std::vector<std::string> surveyJsonMembers(const Survey &survey) {
  return {
      jsonMember("target", jsonString(survey.target->name)),
      jsonMember("ptxas", survey.ptxasVersion.empty() ? "null" : jsonString(survey.ptxasVersion)),
      jsonMember("card", survey.card ? jsonString(survey.card->str()) : "null")};
}

std::string jsonDocument(std::vector<std::string> members) {
  members.insert(members.begin(), jsonMember("format_version", "1"));
  return jsonObject(members) + '\n';
}

} // namespace warpsmith::spills
