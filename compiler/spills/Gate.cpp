#include "compiler/spills/Gate.h"

#include "compiler/ptxas/Report.h"
#include "compiler/spills/EntryNames.h"
#include "support/Error.h"
#include "support/Files.h"
#include "support/Text.h"

#include <fmt/ranges.h>

namespace warpsmith::spills {

namespace fs = std::filesystem;

fs::path tablePath(const fs::path &folder, const Survey &survey) {
  return folder / fmt::format("{}.ptxas-{}.tsv", survey.target->name, survey.ptxasVersion);
}

static std::string describeTables(const fs::path &folder) {
  std::map<std::string, std::set<std::string>> targetsByVersion;
  std::error_code error;
  for (const fs::directory_entry &file : fs::directory_iterator(folder, error))
    if (std::string stem = file.path().stem();
        file.path().extension() == ".tsv" && contains(stem, ".ptxas-"))
      targetsByVersion[std::string(after(stem, ".ptxas-"))].emplace(before(stem, ".ptxas-"));
  if (targetsByVersion.empty())
    return "\n  It holds no tables; name another folder with --tables.";
  std::string text;
  for (const auto &[version, targets] : targetsByVersion)
    text += fmt::format("\n  With ptxas {} it has {}.", version, fmt::join(targets, ", "));
  return text;
}

PinTable loadTable(const fs::path &folder, const Survey &survey) {
  fs::path path = tablePath(folder, survey);
  if (std::error_code error; !fs::exists(path, error) && !error)
    refuse("'{}' has no table for {} with ptxas {}.{}\n  To make it: warpsmith spills pin INPUT... "
           "--target {} --tables {} --reason TEXT",
           folder.string(), survey.target->name, survey.ptxasVersion, describeTables(folder),
           survey.target->name, folder.string());
  return PinTable(readFile(path), path);
}

static Figures figuresOf(const Survey &survey, const Measurement &kernel) {
  const runtime::KernelResources &resources = kernel.resources;
  Figures figures{resources.spillStores, resources.spillLoads, resources.stack};
  for (const std::string &remark : resources.remarks)
    figures.remarks.emplace(ptxas::remarkCode(remark));
  if (kernel.jitLocal)
    figures.jitLocal[*survey.card] = *kernel.jitLocal;
  return figures;
}

/// `spill=0`, then whatever else is not zero.
static std::string describe(const Figures &figures) {
  std::string text = fmt::format("spill={}", figures.spill);
  if (figures.spillLoads)
    text += fmt::format(" spill_loads={}", figures.spillLoads);
  if (figures.stack)
    text += fmt::format(" stack={}", figures.stack);
  if (!figures.remarks.empty())
    text += " remarks=" + printRemarks(figures.remarks);
  for (const auto &[card, bytes] : figures.jitLocal)
    if (bytes)
      text += fmt::format(" {}={}", jitLocalColumn(card), bytes);
  return text;
}

namespace {

struct Pairing {
  struct Pair {
    std::string_view name;
    Figures measured;
    std::optional<PinRow> pinned;
  };
  std::vector<Pair> pairs;
  std::vector<PinRow> stale;
};

} // namespace

static Pairing pairUp(const Survey &survey, const PinTable &table, Coverage coverage) {
  std::map<std::string_view, const PinRow *> unclaimed;
  for (const PinRow *row : table.rows())
    unclaimed[row->entry] = row;
  Pairing pairing;
  for (const Measurement &kernel : survey.kernels) {
    Pairing::Pair &pair =
        pairing.pairs.emplace_back(Pairing::Pair{kernel.name, figuresOf(survey, kernel)});
    if (auto node = unclaimed.extract(kernel.name))
      pair.pinned = *node.mapped();
  }
  // A name has an origin prefix only while another kernel shares it, so match rows either way.
  std::map<std::string_view, std::vector<std::string_view>> longerNames;
  for (const auto &[entry, row] : unclaimed)
    for (std::string_view shorter : shorterNames(entry))
      longerNames[shorter].push_back(entry);
  for (Pairing::Pair &pair : pairing.pairs) {
    std::vector<std::string_view> others = shorterNames(pair.name);
    std::ranges::copy(longerNames[pair.name], std::back_inserter(others));
    for (std::string_view other : others)
      if (auto found = unclaimed.find(other); !pair.pinned && found != unclaimed.end() &&
                                              found->second->figures.sameAssembly(pair.measured))
        pair.pinned = *unclaimed.extract(found).mapped();
  }
  if (coverage == Coverage::Whole)
    for (const auto &[entry, row] : unclaimed)
      pairing.stale.push_back(*row);
  return pairing;
}

namespace {

/// The figures of one entry that differ from their pins.
struct Movement {
  Movement(const Figures &now, const Figures &pinned, const PinTable &table) {
    compare("spill", now.spill, pinned.spill);
    compare("spill_loads", now.spillLoads, pinned.spillLoads);
    compare("stack", now.stack, pinned.stack);
    if (now.remarks != pinned.remarks)
      add("remarks", printRemarks(now.remarks), printRemarks(pinned.remarks),
          !std::ranges::includes(pinned.remarks, now.remarks));
    for (const auto &[card, bytes] : now.jitLocal) {
      if (pinned.jitLocal.contains(card))
        compare(jitLocalColumn(card), bytes, pinned.jitLocal.at(card));
      else if (bytes != 0 && table.hasColumnFor(card))
        lines.push_back(fmt::format("{}={} unpinned", jitLocalColumn(card), bytes));
    }
  }

  void compare(std::string_view figure, int64_t now, int64_t pinned) {
    if (now != pinned)
      add(figure, std::to_string(now), std::to_string(pinned), now > pinned);
  }

  void add(std::string_view figure, std::string_view now, std::string_view pinned, bool isAbove) {
    lines.push_back(
        fmt::format("{}={} pinned={} {}", figure, now, pinned, isAbove ? "ABOVE" : "BELOW"));
    (isAbove ? rose : fell) = true;
  }

  std::vector<std::string> lines;
  bool rose = false, fell = false;
};

} // namespace

Verdict check(const Survey &survey, const PinTable &table, Coverage coverage) {
  Verdict verdict;
  auto report = [&](std::string_view entry, const std::string &finding) {
    verdict.findings.push_back(fmt::format("{} {}", entry, finding));
  };
  Pairing pairing = pairUp(survey, table, coverage);
  for (const auto &[name, measured, pinned] : pairing.pairs) {
    if (!pinned) {
      report(name, describe(measured) + " unpinned");
      ++verdict.unpinned;
      continue;
    }
    Movement movement(measured, pinned->figures, table);
    for (const std::string &line : movement.lines)
      report(name, line);
    ++(movement.rose            ? verdict.above
       : movement.fell          ? verdict.below
       : movement.lines.empty() ? verdict.equal
                                : verdict.unpinned);
    if (!pinned->figures.isZero() && !pinned->hasReason()) {
      report(name, describe(pinned->figures) + " needs a `PIN(YYYY-MM-DD): reason` comment");
      ++verdict.unexplained;
    }
  }
  for (const PinRow &row : pairing.stale) {
    report(row.entry, fmt::format("pinned={} stale", row.figures.spill));
    ++verdict.stale;
  }
  return verdict;
}

/// The row for a pair. Its comment lacks a PIN if the old one no longer explains the figures.
static PinRow updatedRow(const Pairing::Pair &pair, const PinTable &table) {
  PinRow row{std::string(pair.name), pair.measured};
  if (!pair.pinned)
    return row;
  const PinRow &old = *pair.pinned;
  // Keep other cards' JIT figures only if ptxas's figures are unchanged.
  if (old.figures.sameAssembly(pair.measured))
    row.figures.jitLocal.insert(old.figures.jitLocal.begin(), old.figures.jitLocal.end());
  Movement movement(pair.measured, old.figures, table);
  bool stands = !movement.rose && !movement.fell && (old.hasReason() || row.figures.isZero());
  row.comment = stands ? old.comment : trim(before(old.comment, "PIN("));
  return row;
}

std::vector<std::string> pin(const Survey &survey, PinTable &table, const PinRequest &request) {
  Pairing pairing = pairUp(survey, table, request.coverage);
  std::string reason = fmt::to_string(fmt::join(split(request.reason, whitespace), " "));
  std::vector<std::string> changes, unexplained;
  for (const Pairing::Pair &pair : pairing.pairs) {
    PinRow row = updatedRow(pair, table);
    // Keep the row's name: the kernels that gave it its origin prefix may not be among the inputs.
    if (pair.pinned && request.coverage == Coverage::Partial)
      row.entry = pair.pinned->entry;
    std::string summary = fmt::format("{} {}", row.entry, describe(row.figures));
    if (!row.figures.isZero() && !row.hasReason()) {
      if (reason.empty())
        unexplained.push_back(summary);
      row.comment = trim(fmt::format("{} PIN({}): {}", row.comment, request.date, reason));
    }
    if (row == pair.pinned)
      continue;
    changes.push_back(summary + (pair.pinned ? " updated" : " added"));
    table.put(pair.pinned ? pair.pinned->entry : pair.name, std::move(row));
  }
  if (!unexplained.empty())
    refuse("on {} these rows are not zero, so say why with --reason TEXT:\n  {}",
           survey.target->name, fmt::join(unexplained, "\n  "));
  for (const PinRow &row : pairing.stale) {
    table.remove(row.entry);
    changes.push_back(row.entry + " removed" + (row.comment.empty() ? "" : "  # " + row.comment));
  }
  return changes;
}

} // namespace warpsmith::spills
