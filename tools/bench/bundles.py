"""Compiles our entries for a row, through the ordinary compiler."""

import json
import shlex
from collections.abc import Sequence
from concurrent.futures import Executor
from pathlib import Path

import warpsmith

from .entries import Entry, Status
from .models import write_model, write_weights
from .workloads import NARROW_WEIGHTS, Workload, WorkloadError


def compile_entry(
    name: str, model: Path, bundle: Path, target: str, flags: str, kind: str
) -> Entry:
    entry = Entry(name)
    if "--tuning" not in flags:
        flags += " --tuning none"
    try:
        warpsmith.compile(model, target, bundle, flags=shlex.split(flags))
    except warpsmith.CompileError as error:
        return entry.out(Status.UNSUPPORTED if error.status == 1 else Status.FAILED, error)

    kernels = json.loads((bundle / "manifest.json").read_text())["targets"][0]["kernels"]
    # Unfused, a long sequence would store tens of gigabytes of scores.
    if kind == "attention" and all(kernel["op_kind"] != "attention" for kernel in kernels):
        return entry.out(Status.UNSUPPORTED, "attention is not fused")
    schedules = dict.fromkeys(kernel["candidate"] for kernel in kernels)
    spills = any(kernel["resources"]["spill_stores"] for kernel in kernels)
    return Entry(name, bundle=bundle, detail=" ".join(schedules) + (" (spills)" if spills else ""))


def build_entries(
    workload: Workload,
    folder: Path,
    target: str,
    dynamic: bool,
    variants: Sequence[str],
    compilers: Executor,
) -> list[Entry]:
    """The fixed-shape entry, the dynamic one, and a fixed-shape one for each variant's flags."""
    try:
        workload.check()
    except WorkloadError as error:
        return [Entry("fixed").out(Status.UNSUPPORTED, error)]
    folder.mkdir(parents=True, exist_ok=True)
    write_weights(workload, folder)

    fixed = write_model(workload, folder, dynamic=False)
    # A paged model's tokens cannot be fixed, but only bounded.
    sizes = f"--dim length=1..{workload.sizes['b']} " if workload.kind == "paged" else ""
    builds = {"fixed": (fixed, sizes)}
    if dynamic:
        builds["dynamic"] = (write_model(workload, folder, dynamic=True), "")
    builds |= {flags: (fixed, sizes + flags) for flags in (*variants, *workload.variants)}
    shared = f"--quantize {NARROW_WEIGHTS[workload.weights][0]} " if workload.weights else ""
    shared += f"--paged {workload.sizes['page']} " if workload.kind == "paged" else ""
    pending = [
        compilers.submit(
            compile_entry, name, model, folder / f"{i}.ws", target, shared + flags, workload.kind
        )
        for i, (name, (model, flags)) in enumerate(builds.items())
    ]
    return [future.result() for future in pending]
