#include "compiler/spills/Gate.h"

#include "compiler/spills/Printing.h"
#include "support/Error.h"
#include "support/Text.h"
#include "support/TextTable.h"

#include <fmt/ranges.h>

namespace warpsmith::spills {

/// `spill=0`, then whatever else is not zero.
static std::string describe(const Figures &figures) {
  std::vector<std::string> parts;
  for (const auto &[column, member] : byteColumns)
    if (parts.empty() || figures.*member != 0)
      parts.push_back(fmt::format("{}={}", column, printFigure(figures.*member)));
  if (!figures.remarks.empty())
    parts.push_back("remarks=" + printRemarks(figures.remarks));
  for (const auto &[column, figure] : figures.requested)
    parts.push_back(fmt::format("{}={}", column, printFigure(figure)));
  for (const auto &[card, bytes] : figures.jitLocal)
    if (bytes)
      parts.push_back(fmt::format("{}={}", jitLocalColumn(card), bytes));
  return fmt::to_string(fmt::join(parts, " "));
}

/// The words behind a kernel's remarks and unknown figures, as indented lines.
static std::vector<std::string> causesOf(const Measurement &kernel, const Target &target) {
  const Source &source = *kernel.source;
  std::vector<std::string> causes;
  if (kernel.reading != Reading::LeftOut)
    causes = notesOn(kernel);
  if (kernel.reading == Reading::LeftOut)
    causes.push_back(
        fmt::format("left-out: '{}' has no code that serves {}", source.label, target.name));
  else if (*source.writtenFor != target || (kernel.reading == Reading::Ptx && source.packedPtx))
    causes.push_back(
        fmt::format("read from {} in '{}'", printReading(kernel, target), source.label));
  for (std::string &cause : causes)
    cause = "  " + printable(cause);
  return causes;
}

namespace {

/// The figures of one entry that differ from their pins.
struct Movement {
  Movement(const Figures &now, const Figures &pinned, const PinTable &table) {
    for (const auto &[column, member] : byteColumns)
      compare(column, now.*member, pinned.*member);
    if (now.remarks != pinned.remarks)
      add("remarks", printRemarks(now.remarks), printRemarks(pinned.remarks),
          !std::ranges::includes(pinned.remarks, now.remarks));
    for (const auto &[card, bytes] : now.jitLocal) {
      if (pinned.jitLocal.contains(card))
        compare(jitLocalColumn(card), bytes, pinned.jitLocal.at(card));
      else if (bytes != 0 && table.hasColumn(jitLocalColumn(card)))
        lines.push_back(fmt::format("{}={} unpinned", jitLocalColumn(card), bytes));
    }
    outdatesReason = rose || fell;
    for (const auto &[column, figure] : now.requested) {
      if (pinned.requested.contains(column))
        compare(column, figure, pinned.requested.at(column));
      else
        lines.push_back(fmt::format("{}={} unpinned", column, printFigure(figure)));
    }
  }

  /// What is unknown is above any number.
  void compare(std::string_view figure, Figure now, Figure pinned) {
    if (now != pinned)
      add(figure, printFigure(now), printFigure(pinned), !now || (pinned && now > pinned));
  }

  void add(std::string_view figure, std::string_view now, std::string_view pinned, bool isAbove) {
    lines.push_back(
        fmt::format("{}={} pinned={} {}", figure, now, pinned, isAbove ? "ABOVE" : "BELOW"));
    (isAbove ? rose : fell) = true;
  }

  std::vector<std::string> lines;
  bool rose = false, fell = false, outdatesReason = false;
};

} // namespace

Verdict check(const Survey &survey, const PinTable &table, const GateScope &scope) {
  Verdict verdict;
  auto report = [&](std::string_view entry, const std::string &finding) {
    verdict.findings.push_back(fmt::format("{} {}", printable(survey.display(entry)), finding));
  };
  Pairing pairing(survey, table, scope);
  for (const auto &[kernel, measured, comparable, pinned] : pairing.pairs) {
    verdict.ungated += measured.needsReason() && !comparable.needsReason();
    size_t earlier = verdict.findings.size();
    if (!pinned) {
      report(kernel->name, describe(measured) + " unpinned");
      ++verdict.unpinned;
    } else {
      Movement movement(comparable, pinned->figures, table);
      for (const std::string &line : movement.lines)
        report(kernel->name, line);
      ++(movement.rose            ? verdict.above
         : movement.fell          ? verdict.below
         : movement.lines.empty() ? verdict.equal
                                  : verdict.unpinned);
    }
    if (pinned && pinned->figures.needsReason() && !pinned->hasReason()) {
      report(kernel->name,
             describe(pinned->figures) + " needs a `PIN(YYYY-MM-DD): reason` comment");
      ++verdict.unexplained;
    }
    if (verdict.findings.size() > earlier)
      std::ranges::move(causesOf(*kernel, *survey.target), std::back_inserter(verdict.findings));
  }
  for (const PinRow &row : pairing.stale) {
    report(row.entry, fmt::format("pinned={} stale", printFigure(row.figures.spill)));
    ++verdict.stale;
  }
  return verdict;
}

/// The row for a pair. Its comment lacks a PIN if the old one no longer explains the figures.
static PinRow updatedRow(const Pairing::Pair &pair, const PinTable &table, const GateScope &scope) {
  // Only a pin of the whole table brings it to the newest format.
  PinRow row{pair.kernel->name, scope.isWhole() ? pair.measured : pair.comparable};
  if (!pair.pinned)
    return row;
  const PinRow &old = *pair.pinned;
  // Keep the row's name: the kernels that gave it its origin prefix may not be among the inputs.
  if (scope.isPartial)
    row.entry = old.entry;
  // Keep other cards' JIT figures only if ptxas's figures are unchanged.
  if (old.figures.sameAssembly(pair.comparable))
    row.figures.jitLocal.insert(old.figures.jitLocal.begin(), old.figures.jitLocal.end());
  bool stands = !Movement(pair.comparable, old.figures, table).outdatesReason &&
                (old.hasReason() || !row.figures.needsReason());
  row.comment = stands ? old.comment : trim(before(old.comment, "PIN("));
  return row;
}

[[noreturn]] static void refuseUnexplained(const Survey &survey,
                                           std::span<const std::string> lines) {
  constexpr size_t most = 40;
  refuse(
      "on {} these rows are not zero, so say why with --reason TEXT or WARPSMITH_REASON:\n  {}{}",
      survey.target->name, fmt::join(lines.first(std::min(lines.size(), most)), "\n  "),
      lines.size() > most ? "\n  and more" : "");
}

std::vector<std::string> pin(const Survey &survey, PinTable &table, const PinRequest &request) {
  Pairing pairing(survey, table, request.scope);
  std::string reason = fmt::to_string(fmt::join(split(request.reason, whitespace), " "));
  std::vector<std::string> changes, unexplained;
  std::vector<PinRow> rows;
  std::set<std::string> kept;
  for (const Pairing::Pair &pair : pairing.pairs) {
    PinRow &row = rows.emplace_back(updatedRow(pair, table, request.scope));
    std::string summary =
        fmt::format("{} {}", printable(survey.display(row.entry)), describe(row.figures));
    if (row.figures.needsReason() && !row.hasReason()) {
      unexplained.push_back(summary);
      std::ranges::move(causesOf(*pair.kernel, *survey.target), std::back_inserter(unexplained));
      row.comment = trim(fmt::format("{} PIN({}): {}", row.comment, request.date, reason));
    }
    if (row != pair.pinned)
      changes.push_back(summary + (pair.pinned ? " updated" : " added"));
    // Under --partial, a new namesake may want the name that a pinned one keeps.
    if (!kept.insert(row.entry).second)
      refuse("on {} two kernels would be pinned as {}; pin them without --partial",
             survey.target->name, row.entry);
  }
  if (reason.empty() && !unexplained.empty())
    refuseUnexplained(survey, unexplained);

  for (const PinRow &row : pairing.stale) {
    table.remove(row.entry);
    changes.push_back(printable(survey.display(row.entry) + " removed" +
                                (row.comment.empty() ? "" : "  # " + row.comment)));
  }
  for (size_t i = 0; const Pairing::Pair &pair : pairing.pairs) {
    PinRow &row = rows[i++];
    if (pair.pinned && !kept.contains(pair.pinned->entry))
      table.rename(pair.pinned->entry, row.entry);
    if (row != pair.pinned)
      table.put(std::move(row));
  }
  if (request.scope.isWhole() && !changes.empty())
    table.useNewestFormat();
  return changes;
}

} // namespace warpsmith::spills
