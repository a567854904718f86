"""What the layers come to: means, the layers that lose, and what dynamic extents cost."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import geometric_mean
from typing import cast

from ..entries import Status
from ..report import Outcome
from .layer import Layer

# A value, and the layer that has it.
Figures = list[tuple[float, str]]
_LOSING_RATIO, _DYNAMIC_COST, _MISSED_GAIN = 0.9, 1.1, 1.05


def _mean(figures: Figures) -> float:
    return geometric_mean(value for value, _ in figures)


def _section(title: str, figures: Figures, shown: Iterable[tuple[float, str]]) -> str:
    lines = [f"{value:.3f}  {label}" for value, label in sorted(shown)]
    return "\n  ".join([f"{title}: {_mean(figures):.3f} over {len(figures)} layers", *lines])


def format_layers(outcomes: Sequence[Outcome]) -> str:
    """Every mean is geometric."""
    by_kind: dict[str, Figures] = defaultdict(list)
    times, dynamic, gains, missing = [], [], [], []
    for outcome in outcomes:
        layer, fixed = cast(Layer, outcome.workload), outcome.ours[0]
        timed = {
            e: e.microseconds for e in outcome.ours if e.status is Status.OK and e.microseconds
        }
        for entry in (e for e in outcome.entries if e.status is not Status.OK):
            missing.append(f"{entry.status.value.upper():<12} {layer.name}, {entry.name}")
        if fixed not in timed:
            continue
        times.append((timed[fixed], layer.name))
        if ratio := outcome.ratio(fixed):
            by_kind[layer.kind].append((ratio, layer.name))
        dynamic += [(t / timed[fixed], layer.name) for e, t in timed.items() if e.name == "dynamic"]
        if others := [(t, e.detail) for e, t in timed.items() if e.name.startswith("candidate")]:
            time, detail = min(others)
            gains.append((max(timed[fixed] / time, 1), f"{layer.name}  {detail}"))

    parts = ["\n  ".join(["Without a result:", *sorted(missing)])] if missing else []
    if times:
        parts.append(_section("Our microseconds", times, []))
    if gains:
        missed = (figure for figure in gains if figure[0] > _MISSED_GAIN)
        parts.append(_section("Our time over the best candidate's", gains, missed))
    if dynamic:
        costly = (figure for figure in dynamic if figure[0] > _DYNAMIC_COST)
        parts.append(_section("Time with dynamic extents over fixed", dynamic, costly))
    if ratios := [figure for figures in by_kind.values() for figure in figures]:
        kinds = (f"{kind} {_mean(figures):.2f}" for kind, figures in sorted(by_kind.items()))
        losers = (figure for figure in ratios if figure[0] < _LOSING_RATIO)
        parts += [
            f"By kind: {', '.join(kinds)}",
            _section("cuDNN's time over ours", ratios, losers),
        ]
    return "\n\n".join(parts)
