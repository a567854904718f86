"""What a sweep comes to: means, the rows that lose, and the rates of large plain rows."""

import statistics
from collections.abc import Sequence

from ..entries import Status
from ..report import Outcome, format_summary

_LOSING_RATIO = 0.9
_LARGE_BYTES = 100e6
_PLAIN_GROUPS = ("moves", "splits", "reductions")


def format_sweep(outcomes: Sequence[Outcome]) -> str:
    """Past the table of families, only each row's first entry of ours counts."""
    ratios, losers, rates, atomics, missing = [], [], [], [], []
    for outcome in outcomes:
        row, ours = outcome.workload, outcome.ours[0]
        label = f"{row.name:<24} {ours.detail}"
        if ours.status is not Status.OK or not ours.microseconds:
            missing.append(f"{ours.status.value.upper():<12} {label}")
            continue
        if ratio := outcome.ratio(ours):
            ratios.append(ratio)
            if ratio < _LOSING_RATIO:
                losers.append(f"{ratio:.3f}x {ours.microseconds:9.1f} us  {label}")
        if row.group in _PLAIN_GROUPS and row.bytes_moved() > _LARGE_BYTES:
            rates.append(f"{row.bytes_moved() / ours.microseconds / 1e6:.2f} TB/s  {label}")
        for entry in outcome.entries:
            if entry.is_aside and entry.microseconds:
                atomics.append(f"{ours.microseconds / entry.microseconds:7.2f}x  {label}")

    sections = {
        f"Rows under {_LOSING_RATIO}": losers,
        "Moves and reductions of over 100 MB": rates,
        "Our time over that of PyTorch's atomic scatter": atomics,
        "Rows without a result": missing,
    }
    parts = [format_summary(sorted(outcomes, key=lambda outcome: outcome.workload.group))]
    parts += [
        "\n  ".join([f"{title}:", *sorted(lines)]) for title, lines in sections.items() if lines
    ]
    if ratios:
        mean = statistics.geometric_mean(ratios)
        parts.append(
            f"Geometric mean of {len(ratios)} rows: {mean:.3f}, {len(losers)} under {_LOSING_RATIO}"
        )
    return "\n\n".join(parts)
