#include "compiler/ptxas/Report.h"

#include "compiler/ptxas/PtxModule.h"
#include "support/Error.h"
#include "support/Sha256.h"
#include "support/Text.h"

#include <fmt/ranges.h>

#include <set>

namespace warpsmith::ptxas {

using runtime::KernelResources;

/// The number before `unit`, as in "8 bytes smem".
static std::optional<int64_t> figure(std::string_view line, std::string_view unit) {
  if (!contains(line, unit))
    return std::nullopt;
  std::string_view head = before(line, unit);
  return parseCount(head.substr(head.find_last_not_of("0123456789") + 1));
}

/// Drops the function and the line number, so that a remark reads the same wherever it arises.
static std::string remarkText(std::string_view line) {
  std::string text(after(line, ") "));
  text = replaceAll(text, "Potential Performance Loss: ", "");
  if (size_t at = text.find(" in around line "); at != text.npos)
    text.erase(at, text.find(" by ", at) - at);
  std::string_view kept = before(before(text, " in the function '"), " in function '");
  if (size_t at = kept.find("function '"); at != kept.npos)
    kept = kept.substr(0, kept.find(" '", at));
  return fmt::format("{}: {}", before(after(line, "("), ")"), trim(kept, " ."));
}

static void addRemark(KernelResources &resources, const std::string &remark) {
  auto at = std::ranges::lower_bound(resources.remarks, remark);
  if (at == resources.remarks.end() || *at != remark)
    resources.remarks.insert(at, remark);
}

/// The entries that a remark with no function name is about. ptxas prints those for setmaxnreg,
/// and C7508 only where the entry does not state its register count.
static std::vector<std::string_view> entriesBehind(std::string_view remark,
                                                   const PtxModule &module) {
  std::vector<std::string_view> all, users, unbounded;
  for (const PtxEntry &entry : module.entries()) {
    all.push_back(entry.symbol);
    if (module.findInstruction(entry, "setmaxnreg").empty())
      continue;
    users.push_back(entry.symbol);
    if (!entry.maxRegisters && !entry.minBlocks)
      unbounded.push_back(entry.symbol);
  }
  if (!contains(remark, "setmaxnreg") || users.empty())
    return all;
  return remarkCode(remark) == "C7508" && !unbounded.empty() ? unbounded : users;
}

namespace {

/// Reads ptxas's log. Each entry is followed by its callees, with figures for that caller alone.
/// Remarks are printed before any entry, so they are assigned to entries at the end.
class LogReader {
public:
  void read(std::string_view line) {
    if (contains(line, "(C75")) {
      remarks.push_back(line);
    } else if (contains(line, "Compiling entry function '")) {
      entry = before(after(line, "'"), "'");
      report[entry] = {};
    } else if (!entry.empty()) {
      readFigures(line);
    }
  }

  Report finish(std::string_view ptx) {
    for (const auto &[symbol, resources] : report)
      if (!withSpills.contains(symbol) || resources.registers == 0)
        refuse("ptxas did not report the registers and spills of entry {}", symbol);
    std::optional<PtxModule> module;
    for (std::string_view line : remarks) {
      std::string remark = remarkText(line);
      std::vector<std::string_view> owners = callers[before(after(line, "function '"), "'")];
      if (owners.empty() && !module)
        module.emplace(std::string(ptx));
      for (std::string_view owner : owners.empty() ? entriesBehind(remark, *module) : owners)
        if (auto found = report.find(owner); found != report.end())
          addRemark(found->second, remark);
    }
    return std::move(report);
  }

private:
  void readFigures(std::string_view line) {
    KernelResources &resources = report[entry];
    if (std::string_view function = after(line, "Function properties for "); !function.empty()) {
      callers[trim(function)].push_back(report.find(entry)->first);
    } else if (std::optional<int64_t> stores = figure(line, " bytes spill stores")) {
      withSpills.insert(entry);
      resources.spillStores += *stores;
      resources.spillLoads += figure(line, " bytes spill loads").value_or(0);
      resources.stack = std::max(resources.stack, figure(line, " bytes stack frame").value_or(0));
    } else if (contains(line, ": Used ")) {
      resources.registers = figure(line, " registers").value_or(0);
      resources.staticShared = figure(line, " bytes smem").value_or(0);
      resources.stack =
          std::max(resources.stack, figure(line, " bytes cumulative stack").value_or(0));
    }
  }

  Report report;
  std::string entry;
  std::set<std::string> withSpills;
  /// For each function, the entries that reach it. An entry reaches itself.
  std::map<std::string_view, std::vector<std::string_view>> callers;
  std::vector<std::string_view> remarks;
};

} // namespace

Report parseReport(std::string_view log, std::string_view ptx) {
  LogReader reader;
  for (std::string_view line : split(log, "\r\n"))
    reader.read(line);
  Report report = reader.finish(ptx);
  if (report.size() == 1)
    for (const Warning &warning :
         parseWarnings(log, [&](std::string_view name) { return report.contains(name); }))
      // One that quotes a function is about a callee, which the entry may not reach.
      if (!warning.isNumbered && !contains(warning.remark, "function '"))
        addRemark(report.begin()->second, warning.remark);
  return report;
}

std::vector<Warning> parseWarnings(std::string_view log,
                                   const std::function<bool(std::string_view)> &isFunction) {
  constexpr std::string_view marker = "warning : ";
  std::vector<Warning> warnings;
  for (std::string_view line : split(log, "\r\n")) {
    Warning warning{.isNumbered = contains(line, "(C75")};
    if (!contains(line, "ptxas") || !(warning.isNumbered || contains(line, marker)))
      continue;
    std::vector<std::string_view> words;
    for (std::string_view word : split(warning.isNumbered ? line : after(line, marker), " ")) {
      bool mayBeName = word.starts_with('\'') || (!words.empty() && words.back() == "entry");
      if (std::string_view name = trim(word, "'.,"); mayBeName && isFunction && isFunction(name))
        warning.functions.push_back(name);
      else
        words.push_back(word);
    }
    std::string text = fmt::to_string(fmt::join(words, " "));
    warning.remark = warning.isNumbered ? remarkText(line)
                                        : fmt::format("warning-{:.4}: {}", sha256(text), text);
    warnings.push_back(std::move(warning));
  }
  return warnings;
}

std::string_view remarkCode(std::string_view remark) { return before(remark, ":"); }

bool hasSerializedWgmma(const KernelResources &resources) {
  return std::ranges::any_of(resources.remarks, [](const std::string &remark) {
    return contains(remark, "are serialized");
  });
}

} // namespace warpsmith::ptxas
