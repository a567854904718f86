"""Times whole models beside PyTorch's modes, and prints the ratio of its best time to ours.
Needs a GPU, PyTorch, transformers 5 and onnxscript; for convolutions, timm and diffusers too."""

import argparse
import contextlib
import fnmatch
import functools
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from itertools import islice
from multiprocessing.connection import wait
from pathlib import Path

from bench.replies import Failure
from bench.sampling import round_order
from warpsmith._locate import compiler_path

from .log import elapsed, phase
from .process import Remote
from .results import OURS, Entry, describe, fastest, reject_wrong, tabulate
from .turns import CARD_LOCK, Turns
from .workloads import WORKLOADS, Workload

PEERS = ("eager", "compile", "max-autotune")
_PAUSE_SECONDS = 0.02
_FEWEST_ROUNDS = 3
_PROFILE_SECONDS = 60


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python3 tools/model_bench", description=__doc__)
    add = parser.add_argument
    names = dict.fromkeys([*(w.group for w in WORKLOADS), *(w.name for w in WORKLOADS)])
    add("--only", default="*", metavar="A,B", help=", ".join(names))
    add("--peers", nargs="*", default=PEERS, choices=(*PEERS, "none"))
    add("--profile", type=Path, metavar="DIR", help="leave the times of each model's kernels here")
    add("--export", type=Path, metavar="DIR", help="only write the models here; needs no GPU")
    add("-o", "--output", type=Path, default="build/model_bench.md", metavar="FILE")
    add("--cache", type=Path, default="build/model_bench", metavar="DIR", help="kept between runs")
    add("--keep", type=Path, metavar="DIR", help="leave the models and the bundles here")
    add("--patience", type=float, default=900, metavar="SECONDS", help="for a row to compile")
    add("-j", "--jobs", type=int, default=3, metavar="N", help="rows that are prepared at once")
    add("--rounds", type=int, default=7, metavar="N", help="samples of each entry")
    add("--burst", type=int, default=20, metavar="MS", help="the length of a sample")
    options = parser.parse_args()
    options.peers = [peer for peer in options.peers if peer != "none"]
    patterns = options.only.split(",")
    options.workloads = [
        w for w in WORKLOADS if any(fnmatch.filter([w.name, w.group], p) for p in patterns)
    ]
    if not options.workloads:
        parser.error(f"no workload matches '{options.only}'")
    if min(options.rounds, options.burst, options.jobs) < 1:
        parser.error("--rounds, --burst and --jobs must be at least 1")
    return options


class _Row:
    """A workload's processes, one for each mode, and what they have answered."""

    def __init__(self, remotes: dict[str, Remote], deadline: float) -> None:
        self.remotes, self.starting, self.deadline = remotes, dict(remotes), deadline
        self.entries = [Entry(mode, graphed) for mode in remotes for graphed in (False, True)]

    def poll_start(self) -> None:
        """Takes the answers that have come. After the deadline, the others are given up."""
        is_late = elapsed() > self.deadline
        for mode in [m for m, r in self.starting.items() if is_late or r.connection.poll()]:
            try:
                self.starting.pop(mode).receive(0)
            except Failure as failure:
                for entry in (entry for entry in self.entries if entry.mode == mode):
                    entry.failure = str(failure)

    def check(self) -> None:
        """All modes at once, since this is not timed."""
        entries = [entry for entry in self.entries if not entry.failure]
        for entry in entries:
            self.remotes[entry.mode].ask("check", entry.graphed)
        for entry in entries:
            try:
                entry.error = self.remotes[entry.mode].receive()
            except Failure as failure:
                entry.failure = str(failure)
        reject_wrong(self.entries)

    def sample(self, rounds: int, burst: int) -> None:
        """In turn, so that all meet the same clocks. Peers far behind soon drop out."""
        entries = self.entries
        for round_number in range(rounds):
            best = fastest(entries, ours=False) if round_number >= _FEWEST_ROUNDS else None
            for entry in (entries[index] for index in round_order(len(entries), round_number)):
                if entry.failure or (best and entry.milliseconds > 2 * best.milliseconds):
                    continue
                time.sleep(_PAUSE_SECONDS)
                remote = self.remotes[entry.mode]
                try:
                    entry.samples.append(remote.call("sample", entry.graphed, burst))
                except Failure as failure:
                    entry.failure = str(failure)

    def describe_attention(self) -> str:
        if best := fastest(self.entries, ours=False):
            with contextlib.suppress(Failure):
                kernel = self.remotes[best.mode].call("attention_kernel")
                return f"\n  attention in {best.mode}: {kernel:.70}"
        return ""

    def close(self) -> None:
        for remote in self.remotes.values():
            remote.close()


def _start(
    workload: Workload, options: argparse.Namespace, folder: Path, stack: contextlib.ExitStack
) -> _Row:
    from .contender import Contender

    remotes = {}
    for mode in (OURS, *options.peers):
        make = functools.partial(Contender, workload, mode, folder, options.cache.resolve())
        remotes[mode] = Remote(f"{workload.name} {mode}", make)
        stack.callback(remotes[mode].close)
    return _Row(remotes, deadline=elapsed() + options.patience)


def _as_they_start(
    workloads: list[Workload], start: Callable[[Workload], _Row], jobs: int
) -> Iterator[tuple[Workload, _Row, list[Remote]]]:
    """Each row once it is ready, with the processes of others that are not. So a run that is cut
    short has timed some. The card has room for the weights of only a few rows at once."""
    later = iter(workloads)
    rows: dict[Workload, _Row] = {}
    while rows := rows | {w: start(w) for w in islice(later, jobs - len(rows))}:
        for row in rows.values():
            row.poll_start()
        starting = [remote for row in rows.values() for remote in row.starting.values()]
        if ready := next((w for w, row in rows.items() if not row.starting), None):
            yield ready, rows.pop(ready), starting
        else:
            patience = min(row.deadline for row in rows.values()) - elapsed()
            wait([remote.connection for remote in starting], max(patience, 0))


def _measure(name: str, row: _Row, others: list[Remote], options: argparse.Namespace) -> None:
    # Compilers would take the cores from the entries that launch kernel by kernel.
    with contextlib.ExitStack() as pauses:
        for remote in others:
            pauses.enter_context(remote.paused())
        with phase(f"{name}, checks"):
            row.check()
        with phase(f"{name}, samples"):
            row.sample(options.rounds, options.burst)
    print(describe(name, row.entries) + row.describe_attention(), flush=True)
    row.close()


def _profile(bundle: Path, report: Path) -> None:
    report.parent.mkdir(parents=True, exist_ok=True)
    with report.open("w") as file, contextlib.suppress(subprocess.TimeoutExpired):
        command = [compiler_path(), "bench", str(bundle)]
        subprocess.run(command, stdout=file, stderr=file, timeout=_PROFILE_SECONDS)


def main() -> int:
    options = _parse_arguments()
    if options.export:
        from .graphs import write_models

        write_models(options.workloads, options.cache, options.export)
        return 0

    options.output.parent.mkdir(parents=True, exist_ok=True)
    measured: dict[Workload, list[Entry]] = {}
    with contextlib.ExitStack() as stack:
        folder = options.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.mkdir(parents=True, exist_ok=True)
        start = functools.partial(_start, options=options, folder=folder, stack=stack)
        # The other processes are in groups of their own, and would live on.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))
        for workload, row, others in _as_they_start(options.workloads, start, options.jobs):
            with Turns(folder / CARD_LOCK).alone():
                _measure(workload.name, row, others, options)
                measured[workload] = row.entries
                results = {w: measured[w] for w in options.workloads if w in measured}
                options.output.write_text(tabulate(results, options.output.suffix == ".tsv"))
                if options.profile and (bundle := folder / workload.name / "model.ws").exists():
                    with phase(f"{workload.name}, profile"):
                        _profile(bundle, options.profile / f"{workload.name}.txt")
        print(tabulate(results), flush=True)
    return int(any(e.failure for entries in results.values() for e in entries if e.mode == OURS))
