#include "tools/warpsmith/BenchPage.h"

#include "support/Html.h"
#include "support/TextTable.h"
#include "tools/warpsmith/Bound.h"

#include <fmt/ranges.h>

#include <map>
#include <set>

namespace warpsmith::cli {

using namespace runtime;

constexpr std::string_view head = R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>
:root { color-scheme: light dark; --faint: #8883; }
body { font: 14px/1.45 system-ui, sans-serif; max-width: 78em; margin: 2em auto; padding: 0 1em; }
h1, td:first-child { overflow-wrap: anywhere; }
h1 { font-size: 1.6em; }
h2 { font-size: 1.15em; margin: 1.8em 0 .2em; }
p { margin: .3em 0 .7em; }
small, .note { opacity: .72; }
.compute { background: #3b7ddd; }
.memory { background: #e08a1e; }
.key { display: inline-block; width: .8em; height: .8em; }
.timeline { display: flex; height: 3.5em; }
.timeline a { box-shadow: inset -1px 0 Canvas; }
.timeline a:hover { background: CanvasText; }
.axis { display: flex; justify-content: space-between; border-top: 1px solid; }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
th, td { text-align: right; vertical-align: top; padding: .45em .6em; }
tr { border-bottom: 1px solid var(--faint); }
tr > :first-child, tr > :last-child { text-align: left; }
td:last-child { width: 13em; white-space: nowrap; }
tr:target { background: var(--faint); }
.bar { height: .6em; background: var(--faint); }
.bar div { height: 100%; }
.spills { color: #d33; font-weight: bold; }
</style>
)";

/// A name stays on one line.
static std::string escape(std::string_view name) { return escapeHtml(printable(name)); }

static std::string_view limitOf(const Bound &bound) {
  return bound.computeSeconds > bound.memorySeconds ? "compute" : "memory";
}

static std::string printTimeline(const Model &model, const Profile &profile, double total) {
  std::map<std::pair<const Operation *, const Step *>, const KernelProfile *> launches;
  for (const KernelProfile &row : profile.kernels)
    for (const auto &place : row.steps)
      launches.emplace(place, &row);

  std::string bars;
  double start = 0;
  for (auto [place, row] : launches) {
    double seconds = row->seconds / row->launches;
    bars += fmt::format(
        "<a href=\"#k{}\" class=\"{}\" style=\"width: {:.4f}%\" title=\"{}: {:.1f} µs, from {:.1f} "
        "µs\"></a>\n",
        row - profile.kernels.data(), limitOf(Bound(*row, model)), 100 * seconds / total,
        escape(place.first->name), seconds * 1e6, start * 1e6);
    start += seconds;
  }
  return fmt::format(R"(<h2>Timeline</h2>
<p class="note">{} in order, each as wide as its kernel's mean time. Kernels are timed apart, so
their sum is not quite the latency. Click a launch for its kernel.</p>
<div class="timeline">{}</div>
<div class="axis"><span>0</span><span>{:.1f} µs</span><span>{:.1f} µs</span></div>
<p>Bound by <span class="key compute"></span> compute or <span class="key memory"></span> memory</p>
)",
                     counted(launches.size(), "launch", "es"), bars, total * 5e5, total * 1e6);
}

static std::string printSources(const KernelProfile &row) {
  std::vector<std::string> nodes;
  std::set<std::string_view> seen;
  for (auto [operation, step] : row.steps)
    for (const std::string &node : operation->sourceNodes)
      if (seen.insert(node).second)
        nodes.push_back(escape(node));
  return fmt::format("<details><summary>{}</summary>{}</details>",
                     counted(nodes.size(), "source node"), fmt::join(nodes, ", "));
}

static std::string printRow(const Model &model, const KernelProfile &row, size_t index,
                            double total) {
  const KernelResources &resources = row.kernel->resources;
  Bound bound(row, model);
  int64_t spills = resources.spillStores + resources.spillLoads;
  double reached = 100 * bound.seconds() / row.seconds;
  return fmt::format(
      R"(<tr id="k{}"><td><b>{}</b><br><small>{}{}</small></td>
<td>{:.1f}%</td><td>{}</td><td>{:.1f}</td><td>{:.1f}</td><td>{}</td><td{}>{}</td>
<td>{:.0f}% of the {} bound<div class="bar"><div class="{}" style="width: {:.1f}%"></div></div>
<small>{:.1f} TFLOP/s, {:.0f} GB/s</small></td></tr>
)",
      index, escape(row.kernel->name), escape(row.kernel->candidate), printSources(row),
      100 * row.seconds / total, row.launches, row.seconds * 1e6 / row.launches,
      bound.seconds() * 1e6 / row.launches, resources.registers,
      spills > 0 ? " class=\"spills\"" : "", spills, reached, limitOf(bound), limitOf(bound),
      std::min(reached, 100.0), row.flops / row.seconds / 1e12, row.bytes / row.seconds / 1e9);
}

static std::string printKernels(const Model &model, const Profile &profile, double total) {
  std::string rows;
  for (size_t i = 0; i < profile.kernels.size(); ++i)
    rows += printRow(model, profile.kernels[i], i, total);
  return fmt::format(R"(<h2>Kernels</h2>
<p class="note">A bound is the time of a kernel's bytes, or of its products in 16 bits, at the
card's nominal rates. Spills are the bytes of spill stores and loads that ptxas reported.</p>
<table><tr><th>Kernel</th><th>Share</th><th>Launches</th><th>µs each</th><th>Bound, µs</th>
<th>Registers</th><th>Spills</th><th>Speed</th></tr>
{}</table>
)",
                     rows);
}

std::string printPage(std::string_view title, const Model &model, const Profile &profile) {
  std::string page = fmt::format(
      "{0}<title>{1}</title>\n<h1>{1}</h1>\n<p><b>{2:.4f} ms</b> for {3} on {4}, with {5}</p>\n",
      head, escape(title), profile.seconds * 1e3, escape(model.plan().target),
      escape(model.device().name), escape(profile.dimensions));
  if (model.device().driver.executesPtx)
    page += "<p><b>These are the simulator's own times, and say nothing about a card.</b></p>\n";
  if (model.plan().hasControl())
    return page + "<p>This model's launches depend on its run, so it is only timed whole.</p>\n";
  double total = 0;
  for (const KernelProfile &row : profile.kernels)
    total += row.seconds;
  return page + printTimeline(model, profile, total) + printKernels(model, profile, total);
}

} // namespace warpsmith::cli
