"""What was measured for one workload, and how it reads."""

import statistics
from dataclasses import dataclass, field

from bench.tsv import format_line, format_markdown

from .workloads import Workload

OURS = "warpsmith"
# The limit on the relative L2 error. Deep networks amplify rounding, so it rises with eager mode's.
_ERROR_LIMIT = 5e-3


@dataclass
class Entry:
    mode: str
    graphed: bool
    samples: list[float] = field(default_factory=list)
    error: float = 0
    failure: str = ""

    @property
    def name(self) -> str:
        return self.mode + (" + graph" if self.graphed else "")

    @property
    def milliseconds(self) -> float:
        return statistics.median(self.samples)


def reject_wrong(entries: list[Entry]) -> None:
    eager = [e.error for e in entries if e.mode == "eager" and not e.failure]
    limit = max([_ERROR_LIMIT, *(1.5 * error for error in eager[:1])])
    for entry in entries:
        if not entry.failure and not entry.error <= limit:
            entry.failure = f"WRONG by {entry.error:.1e}"


def fastest(entries: list[Entry], ours: bool) -> Entry | None:
    timed = [e for e in entries if (e.mode == OURS) == ours and e.samples and not e.failure]
    return min(timed, key=lambda entry: entry.milliseconds, default=None)


def ratio(entries: list[Entry]) -> float | None:
    """The best time of PyTorch over ours."""
    ours, theirs = fastest(entries, ours=True), fastest(entries, ours=False)
    return theirs.milliseconds / ours.milliseconds if ours and theirs else None


def describe(name: str, entries: list[Entry]) -> str:
    found = ratio(entries)
    lines = [name + (f": {found:.2f}x" if found else "")]
    for entry in entries:
        outcome = entry.failure or f"{entry.milliseconds:8.3f} ms   error {entry.error:.1e}"
        lines.append(f"  {entry.name:<22}{outcome}")
    return "\n".join(lines)


def tabulate(rows: dict[Workload, list[Entry]], as_tsv: bool = False) -> str:
    """A table of milliseconds, in Markdown or as TSV. All rows have the same entries."""
    names = [entry.name for entry in next(iter(rows.values()))]
    table = [["Model", "Group", *names, "Ratio", "Our error"]]
    ratios: dict[str, list[float]] = {}
    for workload, entries in rows.items():
        times = ["-" if entry.failure else f"{entry.milliseconds:.3f}" for entry in entries]
        found, ours = ratio(entries), fastest(entries, ours=True)
        verdict = f"{found:.2f}" if found else "-", f"{ours.error:.1e}" if ours else "-"
        table.append([workload.name, workload.group, *times, *verdict])
        if found:
            ratios.setdefault(workload.group, []).append(found)
    if as_tsv:
        return "".join(map(format_line, table))
    for group, values in ratios.items():
        mean = f"**{statistics.geometric_mean(values):.2f}**"
        table.append([f"**mean of {len(values)}**", group, *[""] * len(names), mean, ""])
    return format_markdown(table)
