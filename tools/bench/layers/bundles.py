"""Compiles our entries for a layer."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import onnx

from ..bundles import compile_entry
from ..entries import Entry, Status
from ..sweep.bundles import rank_candidates
from .layer import LayerCase


def _estimates(model: Path, target: str, flags: str) -> dict[str, str]:
    """Of the kernel that convolves, which a `rows` kernel may prepare the input for."""

    def importance(ranking: dict[str, str]) -> tuple[bool, float]:
        name, time = next(iter(ranking.items()))
        return not name.startswith("rows"), float(time)

    rankings = filter(None, rank_candidates(model, target, flags.split()))
    return max(rankings, key=importance, default={})


def build_entries(
    case: LayerCase,
    folder: Path,
    target: str,
    variants: Sequence[str],
    candidates: int,
    dynamic: bool = True,
) -> list[Entry]:
    folder.mkdir(parents=True, exist_ok=True)
    precision = "--precision tf32" if case.layer.dtype == "tf32" else ""
    fixed, opened = folder / "fixed.onnx", folder / "dynamic.onnx"
    entries: list[Entry] = []

    def add(name: str, model: Path, flags: str = "", note: str = "") -> None:
        bundle = folder / f"{len(entries)}.ws"
        entry = compile_entry(name, model, bundle, target, f"{precision} {flags}", "convolution")
        entries.append(replace(entry, detail=entry.detail + note))

    onnx.save(case.model(), fixed)
    estimates = _estimates(fixed, target, precision) if candidates else {}
    best = [(name, f" (estimate {time} us)") for name, time in estimates.items()][: 1 + candidates]
    add("fixed", fixed, note=best[0][1] if best else "")
    if dynamic:
        onnx.save(case.opened().model(), opened)
        add("dynamic", opened)
    for flags in variants:
        add(flags, fixed, flags)
    if entries[0].status is Status.OK:
        for place, (name, note) in enumerate(best[1:], 1):
            add(f"candidate {place}", fixed, f"--force {name}", note)
    return entries
