"""Compiles our entries for a row."""

import re
import subprocess
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import onnx

from warpsmith._locate import compiler_path

from ..bundles import compile_entry
from ..entries import Entry, Status
from .case import Case

_DEFAULT_LARGEST_EXTENT = 1 << 20


def choose_candidates(ranked: Sequence[str], count: int) -> list[str]:
    """The best few, and then the best of each other form, which is a name less its numbers."""
    best_of_form: dict[str, str] = {}
    for name in ranked:
        best_of_form.setdefault(re.sub(r"\d+", "", name), name)
    order = [*ranked[: 1 + (count + 2) // 3], *best_of_form.values(), *ranked]
    return list(dict.fromkeys(order))[: 1 + count]


def rank_candidates(model: Path, target: str, flags: Sequence[str] = ()) -> list[dict[str, str]]:
    """For each kernel, the estimated microseconds of each candidate, best first."""
    compiler = Path(compiler_path())
    emit = [str(compiler), "compile", str(model), "--target", target, "--emit", "fused", *flags]
    rank = [str(compiler.with_name("warpsmith-opt")), f"--graph-schedule=target={target} rank"]
    fused = subprocess.run(emit, capture_output=True).stdout
    remarks = subprocess.run(rank, input=fused, capture_output=True).stderr.decode()
    return [
        {name: time for time, name in re.findall(r"^ *([\d.]+) us (\S+)", ranking, re.M)}
        for ranking in remarks.split("remark: candidates")[1:]
    ]


def _estimates(model: Path, target: str) -> dict[str, str]:
    """Of the candidates for a lone `rows` kernel, or for a recurrence. Otherwise empty."""
    rankings = rank_candidates(model, target)
    schedules = ("rows", "recurrence") if len(rankings) == 1 else "recurrence"
    return {
        name: time
        for ranking in rankings
        for name, time in ranking.items()
        if name.startswith(schedules)
    }


def build_entries(
    case: Case, folder: Path, target: str, variants: Sequence[str], candidates: int
) -> list[Entry]:
    folder.mkdir(parents=True, exist_ok=True)
    model = folder / "model.onnx"
    onnx.save(case.model(), model)
    symbols = case.symbols()
    dims = [f"--dim {s}=1..{2 * n}" for s, n in symbols.items() if n > _DEFAULT_LARGEST_EXTENT]
    entries: list[Entry] = []

    def add(name: str, flags: str, note: str = "") -> None:
        bundle = folder / f"{len(entries)}.ws"
        entry = compile_entry(name, model, bundle, target, " ".join([*dims, flags]), "rows")
        entries.append(replace(entry, detail=entry.detail + note))

    estimates = _estimates(model, target) if candidates and not symbols else {}
    notes = [
        (n, f" (estimate {estimates[n]} us)") for n in choose_candidates([*estimates], candidates)
    ]
    add("dynamic" if symbols else "fixed", "", notes[0][1] if notes else "")
    for flags in variants:
        add(flags, flags)
    if entries[0].status is Status.OK:
        for place, (name, note) in enumerate(notes[1:], 1):
            add(f"candidate {place}", f"--force {name}", note)
    return entries
