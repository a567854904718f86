"""Ratios, and their presentation as text and TSV. A ratio is the best peer's time over ours."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from .entries import Entry, Status
from .tsv import format_line
from .workloads import Measured

TSV_HEADER = "name\tgroup\tentry\tstatus\tus\tratio\tbest_peer\ttflops\tgbps\terror\tdetail\n"
_DETAIL_WIDTH = 240


@dataclass(frozen=True)
class Outcome:
    workload: Measured
    entries: list[Entry]

    @property
    def ours(self) -> list[Entry]:
        return [entry for entry in self.entries if not entry.is_peer]

    @property
    def best_peer(self) -> Entry | None:
        peers = [e for e in self.entries if e.is_peer and e.status is Status.OK and e.microseconds]
        peers = [peer for peer in peers if not peer.is_aside]
        return min(peers, key=lambda peer: peer.microseconds or 0, default=None)

    def ratio(self, entry: Entry) -> float | None:
        best = self.best_peer
        if not (best and best.microseconds and entry.microseconds and entry.status is Status.OK):
            return None
        return best.microseconds / entry.microseconds

    def rates(self, entry: Entry) -> tuple[float | None, float | None]:
        """In TFLOP/s and GB/s."""
        if not entry.microseconds:
            return None, None
        work, traffic = self.workload.flops(), self.workload.bytes_moved()
        return work / entry.microseconds / 1e6, traffic / entry.microseconds / 1e3


def _number(value: float | None, spec: str) -> str:
    return "" if value is None else format(value, spec)


def _entry_line(outcome: Outcome, entry: Entry) -> str:
    detail = entry.detail[:_DETAIL_WIDTH]
    # A variant's flags can be long, so they go last.
    label, flags = (entry.name, "") if entry.name.isalpha() else ("variant", f"  [{entry.name}]")
    teraflops, gigabytes = outcome.rates(entry)
    if teraflops is None or gigabytes is None:
        return f"  {label:<7} {entry.status.value}: {detail}{flags}"

    # Show the rate that is the likelier limit.
    rate = f"{teraflops:4.0f} TFLOP/s" if teraflops > gigabytes / 20 else f"{gigabytes:4.0f} GB/s"
    ratio = outcome.ratio(entry)
    verdict = f"{ratio:.3f}x" if ratio else ""
    if entry.status is Status.WRONG:
        verdict = f"WRONG by {entry.error:.1e}"
    return f"  {label:<7} {entry.microseconds:7.1f} us {verdict:>7} {rate:<12} {detail}{flags}"


def format_row(outcome: Outcome) -> str:
    peers = [entry for entry in outcome.entries if entry.is_peer]
    times = [f"{e.name} {e.microseconds:.1f}" for e in peers if outcome.ratio(e)]
    lines = [outcome.workload.name + (f": {', '.join(times)} us" if times else "")]
    lines += [_entry_line(outcome, entry) for entry in outcome.ours]
    lines += [_entry_line(outcome, entry) for entry in peers if entry.status is not Status.OK]
    return "\n".join(lines)


def format_tsv(outcome: Outcome) -> str:
    best = outcome.best_peer
    lines = []
    for entry in outcome.entries:
        teraflops, gigabytes = outcome.rates(entry)
        fields = [outcome.workload.name, outcome.workload.group, entry.name, entry.status.value]
        fields += [_number(entry.microseconds, ".2f"), _number(outcome.ratio(entry), ".4f")]
        fields += [best.name if best else "", _number(teraflops, ".1f"), _number(gigabytes, ".0f")]
        fields += [_number(entry.error, ".1e"), entry.detail]
        lines.append(format_line(fields))
    return "".join(lines)


def record(outcomes: Iterable[Outcome], path: Path) -> list[Outcome]:
    """Prints each outcome as it arrives, and adds it to the TSV file."""
    recorded: list[Outcome] = []
    for outcome in outcomes:
        print(format_row(outcome), flush=True)
        # The file is opened only now, so that a run that cannot start keeps the last results.
        with path.open("a" if recorded else "w", encoding="utf-8") as tsv:
            tsv.write(("" if recorded else TSV_HEADER) + format_tsv(outcome))
        recorded.append(outcome)
    return recorded


def format_summary(outcomes: Sequence[Outcome]) -> str:
    """For each group and column of ours: the geometric mean, the worst row, and the coverage."""
    ratios: dict[tuple[str, str], list[tuple[float, str]]] = defaultdict(list)
    for outcome in outcomes:
        for entry in outcome.ours:
            if ratio := outcome.ratio(entry):
                ratios[outcome.workload.group, entry.name].append((ratio, outcome.workload.name))

    lines = [f"{'group':<17}{'rows':>6}{'mean':>8}{'worst':>8}  {'worst row':<16} column"]
    groups = [outcome.workload.group for outcome in outcomes]
    for group in dict.fromkeys(groups):
        columns = {column: rows for (name, column), rows in ratios.items() if name == group}
        for column, rows in columns.items():
            mean = statistics.geometric_mean(ratio for ratio, _ in rows)
            worst, name = min(rows)
            coverage = f"{len(rows)}/{groups.count(group)}"
            lines.append(f"{group:<17}{coverage:>6}{mean:8.3f}{worst:8.3f}  {name:<16} {column}")
        if not columns:
            lines.append(f"{group:<17}{f'0/{groups.count(group)}':>6}")
    return "\n".join(lines)
