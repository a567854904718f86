// A comparison as a web page.

#include "compiler/spills/Comparison.h"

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
tbody th { min-width: 12em; max-width: 26em; font: 600 13px/1.4 ui-monospace, monospace; overflow-wrap: anywhere; }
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
.registers { background: #3b7dd8; } .shared { background: #9a62d0; } .occupancy { background: #2b9a78; }
</style>
</head>
<body>
<h1>Kernel resources</h1>
)";

constexpr std::string_view legend =
    "<p class=\"dim\">Worst first. Bars show registers out of 255 a thread, shared memory out of "
    "the target's limit for a block, and resident warps out of the most that an SM holds.</p>\n";

static std::string escapeHtml(std::string_view text) {
  std::string escaped;
  for (char c : text) {
    if (c == '&' || c == '<' || c == '>' || c == '"' || c == '\'')
      escaped += fmt::format("&#{};", static_cast<int>(c));
    else
      escaped += c == '\n' ? "\n" : printable({&c, 1});
  }
  return escaped;
}

static std::string bar(std::string_view kind, double fraction, std::string_view value) {
  return fmt::format(R"(<span class="dim">{0}</span><span class="track"><i class="{0}" )"
                     R"(style="width:{1:.1f}%"></i></span><span>{2}</span>)",
                     kind, std::min(fraction, 1.0) * 100, escapeHtml(value));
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
  double registers = kernel.resources.registers, shared = kernel.sharedBytes();
  std::string sharedText =
      (shared < 1024 ? fmt::format("{:.0f} B", shared) : fmt::format("{:.1f} KiB", shared / 1024)) +
      (kernel.dynamicShared ? "" : " + dynamic");
  std::optional<double> resident = occupancy(kernel, target);
  std::string residentText =
      resident ? fmt::format("{}{:.0f}% · {}/SM", kernel.dynamicShared ? "" : "≤ ", *resident * 100,
                             *kernel.blocksPerSm)
               : "no block size";
  return bar("registers", registers / Target::maxRegistersPerThread,
             std::to_string(kernel.resources.registers)) +
         bar("shared", shared / target.sharedBytesPerBlock, sharedText) +
         bar("occupancy", resident.value_or(0), residentText);
}

static std::string cell(const Measurement *kernel, const Target &target) {
  if (!kernel)
    return R"(<td class="dim">not built for this target</td>)";
  if (!kernel->failure.empty())
    return fmt::format(R"(<td class="bad"><p>{}</p></td>)", escapeHtml(kernel->failure));
  const runtime::KernelResources &used = kernel->resources;
  bool spills = used.spillStores || used.spillLoads;
  std::string findings;
  if (spills)
    findings +=
        fmt::format("<p>Spills: {} B stored, {} B loaded</p>", used.spillStores, used.spillLoads);
  if (used.stack)
    findings += fmt::format("<p>Stack frame: {} B</p>", used.stack);
  for (const std::string &remark : used.remarks)
    findings += fmt::format("<p>{}</p>", escapeHtml(remark));
  std::string_view mood = spills ? "bad" : findings.empty() ? "fine" : "warn";
  if (kernel->jitLocal)
    findings += fmt::format("<small>jit_local: {} B</small>", *kernel->jitLocal);
  return fmt::format(R"(<td class="{}"><div class="bars">{}</div>{}</td>)", mood,
                     bars(*kernel, target), findings);
}

std::string printHtml(const Comparison &comparison) {
  std::string page = fmt::format("{}<p>{}</p>\n{}<table>\n<thead><tr><th>kernel</th>", pageStart,
                                 comparison.summary(), legend);
  for (const Comparison::Column &column : comparison.columns) {
    const std::string &version = column.survey->ptxasVersion;
    page += fmt::format(R"(<th scope="col">{}<small>{}</small></th>)", column.survey->target->name,
                        version.empty() ? "no kernels" : "ptxas " + escapeHtml(version));
  }
  page += "</tr></thead>\n<tbody>\n";
  for (const Comparison::Row &row : comparison.rows) {
    page += fmt::format(R"(<tr><th scope="row">{}</th>)", escapeHtml(row.name));
    for (size_t i = 0; i < row.cells.size(); ++i)
      page += cell(row.cells[i], *comparison.columns[i].survey->target);
    page += "</tr>\n";
  }
  return page + "</tbody>\n</table>\n</body>\n</html>\n";
}

} // namespace warpsmith::spills
