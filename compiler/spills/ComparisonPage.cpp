// A comparison as a web page. Past the first rows it folds into parts, which a browser does not
// lay out until they are opened.

#include "compiler/spills/Comparison.h"

#include "compiler/spills/Printing.h"
#include "compiler/spills/RegisterCap.h"
#include "compiler/spills/Why.h"
#include "support/Html.h"
#include "support/TextTable.h"

#include <fmt/format.h>

namespace warpsmith::spills {

constexpr std::string_view pageStart = R"(<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Kernel resources</title>
<style>
:root { color-scheme: light dark; --page: #fff; --ink: #1c2128; --dim: #59636e; --line: #d8dee4;
  --track: #e9edf1; --bad: #b3261e; --bad-wash: #fdf0ef; --warn: #7d5700; --warn-wash: #fdf8e7; }
@media (prefers-color-scheme: dark) {
  :root { --page: #14181d; --ink: #e6edf3; --dim: #9ba6b2; --line: #333b45; --track: #2b323b;
    --bad: #ff9d94; --bad-wash: #33201f; --warn: #e8c15a; --warn-wash: #2c2817; }
}
body { margin: 24px; background: var(--page); color: var(--ink); font: 14px/1.4 system-ui, sans-serif; }
h1 { margin: 0; font-size: 20px; }
p { margin: 4px 0; max-width: 60em; }
small, .dim { color: var(--dim); font-size: 12px; font-weight: 400; }
small { display: block; }
table { margin-top: 16px; border-collapse: separate; border-spacing: 0; }
th, td { padding: 8px 14px; border-bottom: 1px solid var(--line); text-align: left; vertical-align: top; }
thead th { position: sticky; top: 0; background: var(--page); border-bottom-width: 2px; }
tbody th { min-width: 20em; max-width: 26em; font: 600 13px/1.4 ui-monospace, monospace; overflow-wrap: anywhere; }
td { width: 280px; min-width: 280px; font-size: 12px; border-left: 1px solid var(--line); overflow-wrap: anywhere; }
td.bad { background: var(--bad-wash); }
td.warn { background: var(--warn-wash); }
td p { font-weight: 600; white-space: pre-wrap; }
.bad p { color: var(--bad); }
.warn p { color: var(--warn); }
.bars { display: grid; grid-template-columns: 66px 1fr 110px; gap: 2px 8px; align-items: center; }
.bars span:nth-child(3n) { text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums; }
.track { height: 8px; border-radius: 2px; background: var(--track); overflow: hidden; }
.track i { display: block; height: 100%; }
td.none { width: auto; min-width: 0; color: var(--dim); }
td.brief { width: auto; min-width: 0; white-space: nowrap; }
.brief .track { display: inline-block; width: 60px; margin-right: 8px; }
summary { cursor: pointer; }
body > details > summary { padding: 8px 0; border-bottom: 1px solid var(--line); }
td details { margin-top: 4px; }
td ul { margin: 4px 0 0; padding: 0; list-style: none; }
td li { padding: 3px 0; border-top: 1px solid var(--line); }
td li code { display: block; font: 11px/1.4 ui-monospace, monospace; }
.registers { background: #3b7dd8; } .shared { background: #9a62d0; } .occupancy { background: #2b9a78; }
</style>
</head>
<body>
<h1>Kernel resources</h1>
)";

constexpr std::string_view legend =
    "<p class=\"dim\">Worst first. Bars show registers out of the kernel's own cap, shared memory "
    "out of the target's limit for a block, and resident warps out of the most that an SM "
    "holds.</p>\n";

constexpr size_t firstRows = 50, rowsInPart = 500, mostPlaces = 6;

static std::string track(std::string_view kind, double fraction) {
  return fmt::format(R"(<span class="track"><i class="{}" style="width:{:.1f}%"></i></span>)", kind,
                     std::min(fraction, 1.0) * 100);
}

static std::string bar(std::string_view kind, double fraction, std::string_view value) {
  return fmt::format(R"(<span class="dim">{}</span>{}<span>{}</span>)", kind, track(kind, fraction),
                     escapeHtml(value));
}

/// The share of its cap that the kernel uses, and the same in words.
static std::pair<double, std::string> registerUse(const Measurement &kernel) {
  int64_t cap = RegisterCap(kernel).registers;
  return {static_cast<double>(kernel.code.registers.value_or(0)) / cap,
          fmt::format("{} of {}", printFigure(kernel.code.registers), cap)};
}

/// Resident warps over the most that an SM can hold.
static std::optional<double> occupancy(const Measurement &kernel, const Target &target) {
  if (!kernel.blocksPerSm)
    return std::nullopt;
  int64_t warps = (*kernel.threads + Target::warpSize - 1) / Target::warpSize;
  return static_cast<double>(*kernel.blocksPerSm * warps * Target::warpSize) /
         target.maxThreadsPerSm;
}

static std::string bars(const Measurement &kernel, const Target &target) {
  double shared = kernel.sharedBytes();
  std::string sharedText =
      (shared < 1024 ? fmt::format("{:.0f} B", shared) : fmt::format("{:.1f} KiB", shared / 1024)) +
      (kernel.dynamicShared ? "" : " + dynamic");
  std::optional<double> resident = occupancy(kernel, target);
  std::string residentText =
      resident ? fmt::format("{}{:.0f}% · {}/SM", kernel.dynamicShared ? "" : "≤ ", *resident * 100,
                             *kernel.blocksPerSm)
      : kernel.threads ? "not known"
                       : "no block size";
  auto [registers, registersText] = registerUse(kernel);
  return bar("registers", registers, registersText) +
         bar("shared", target.sharedBytesPerBlock ? shared / target.sharedBytesPerBlock : 0,
             sharedText) +
         bar("occupancy", resident.value_or(0), residentText);
}

static std::string findings(const Measurement &kernel) {
  std::string text;
  if (const std::optional<binary::Moved> &spills = kernel.code.spills; spills && spills->total())
    text += fmt::format("<p>Spills: {} B stored, {} B loaded</p>", spills->stores, spills->loads);
  if (kernel.code.stack > 0)
    text += fmt::format("<p>Stack frame: {} B</p>", *kernel.code.stack);
  for (const std::string &note : notesOn(kernel))
    text += fmt::format("<p>{}</p>", escapeHtml(note));
  if (kernel.spills())
    text += fmt::format("<small>{}</small>", escapeHtml(explainRegisters(kernel)));
  if (std::string nodes = printNodes(kernel); !nodes.empty())
    text += fmt::format("<small>computes: {}</small>", escapeHtml(nodes));
  if (kernel.jitLocal)
    text += fmt::format("<small>jit_local: {} B</small>", *kernel.jitLocal);
  return text;
}

/// `traffic` has one place more than is shown, if there are more.
static std::string places(std::span<const binary::Traffic> traffic, bool isOpen) {
  std::string text =
      fmt::format("<details{}><summary>Where: {}</summary><ul>", isOpen ? " open" : "",
                  traffic.front().isInLoop ? "in a loop" : "outside loops");
  for (const binary::Traffic &place : traffic.first(std::min(traffic.size(), mostPlaces)))
    text += fmt::format("<li>{}, {} B stored, {} B loaded{}<code>{}</code></li>",
                        escapeHtml(nameOf(place.kind)), place.moved.stores, place.moved.loads,
                        place.isInLoop ? ", <b>in a loop</b>" : "", escapeHtml(printPlace(place)));
  if (traffic.size() > mostPlaces)
    text += R"(<li class="dim">warpsmith spills why lists the rest.</li>)";
  return text + "</ul></details>";
}

namespace {

class Page {
public:
  explicit Page(const Comparison &comparison) : comparison(comparison) {
    for (const Comparison::Column &column : comparison.columns) {
      std::vector<const Measurement *> kernels;
      for (const Measurement &kernel : column.survey->kernels)
        kernels.push_back(&kernel);
      traffic.merge(findTraffic(*column.survey, kernels, mostPlaces + 1));
      const std::string &version = column.survey->ptxasVersion;
      headings.push_back(fmt::format(
          R"(<th scope="col">{}<small>{}</small></th>)", column.survey->target->name,
          version.empty() ? "no kernels"
                          : escapeHtml(printReadings(*column.survey) + ", ptxas " + version)));
    }
  }

  std::string print() {
    std::span rows = comparison.rows;
    text = fmt::format("{}<p>{}</p>\n{}", pageStart, summarise(rows), legend);
    for (const std::string &line : comparison.warningGaps)
      text += fmt::format("<p>Note: {}.</p>\n", escapeHtml(line));
    // A short comparison is not worth folding.
    size_t shown = rows.size() <= 2 * firstRows ? rows.size() : firstRows;
    addTable(rows.first(shown), /*isFirst=*/true);
    for (size_t at = shown; at < rows.size(); at += rowsInPart) {
      std::span part = rows.subspan(at, std::min(rowsInPart, rows.size() - at));
      text += fmt::format("<details><summary>From row {}, {}</summary>\n", at + 1, summarise(part));
      addTable(part, /*isFirst=*/false);
      text += "</details>\n";
    }
    return std::move(text += "</body>\n</html>\n");
  }

private:
  void addTable(std::span<const Comparison::Row> rows, bool isFirst) {
    std::vector<size_t> columns;
    text += "<table>\n<thead><tr><th>kernel</th>";
    for (size_t i = 0; i < headings.size(); ++i)
      if (rows.size() == comparison.rows.size() ||
          std::ranges::any_of(rows, [&](const auto &row) { return row.cells[i]; }))
        text += headings[columns.emplace_back(i)];
    text += "</tr></thead>\n<tbody>\n";
    for (const Comparison::Row &row : rows) {
      bool hasTitle = row.label != row.name && (isFirst || !row.worst.isClean());
      text += fmt::format(R"(<tr><th scope="row"{}>{}</th>)",
                          hasTitle ? fmt::format(R"( title="{}")", escapeHtml(row.name)) : "",
                          escapeHtml(row.label));
      for (size_t at = 0; at < columns.size(); ++at) {
        size_t first = at, column = columns[at];
        while (!row.cells[column] && at + 1 < columns.size() && !row.cells[columns[at + 1]])
          ++at;
        if (row.cells[column])
          addCell(*row.cells[column], *comparison.columns[column].survey->target, isFirst);
        else
          text += fmt::format(R"(<td class="none" colspan="{}">not built</td>)", at - first + 1);
      }
      text += "</tr>\n";
    }
    text += "</tbody>\n</table>\n";
  }

  void addCell(const Measurement &kernel, const Target &target, bool isFirst) {
    bool isClean = Severity(kernel).isClean();
    if (!kernel.failure.empty()) {
      text += fmt::format(R"(<td class="bad"><p>{}</p></td>)", escapeHtml(kernel.failure));
    } else if (isClean && !isFirst) {
      auto [share, words] = registerUse(kernel);
      text += fmt::format(R"(<td class="brief">{}{}</td>)", track("registers", share), words);
    } else {
      std::span where = traffic[&kernel];
      text += fmt::format(R"(<td class="{}"><div class="bars">{}</div>{}{}</td>)",
                          kernel.spills() ? "bad"
                          : isClean       ? "fine"
                                          : "warn",
                          bars(kernel, target), findings(kernel),
                          where.empty() ? "" : places(where, comparison.rows.size() <= 10));
    }
  }

  const Comparison &comparison;
  TrafficByKernel traffic;
  std::vector<std::string> headings;
  std::string text;
};

} // namespace

std::string printHtml(const Comparison &comparison) { return Page(comparison).print(); }

} // namespace warpsmith::spills
