"""Times whole models beside PyTorch's modes, and prints the ratio of its best time to ours.
Needs a GPU, PyTorch, transformers 5 and onnxscript."""

import argparse
import contextlib
import fnmatch
import functools
import signal
import sys
import tempfile
import time
from pathlib import Path

from bench.replies import Failure
from bench.sampling import round_order

from .log import elapsed, log, phase
from .process import Remote
from .results import OURS, Entry, describe, fastest, reject_wrong, tabulate
from .workloads import WORKLOADS

PEERS = ("eager", "compile", "max-autotune")
_PAUSE_SECONDS = 0.02
_FEWEST_ROUNDS = 3


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python3 tools/model_bench", description=__doc__)
    add = parser.add_argument
    add("--only", default="*", metavar="A,B", help=", ".join(w.name for w in WORKLOADS))
    add("--peers", nargs="*", default=PEERS, choices=PEERS)
    add("-o", "--output", type=Path, default="build/model_bench.md", metavar="FILE")
    add("--cache", type=Path, default="build/model_bench", metavar="DIR", help="kept between runs")
    add("--keep", type=Path, metavar="DIR", help="leave the models and the bundles here")
    add("--patience", type=float, default=900, metavar="SECONDS", help="for all to compile")
    add("--rounds", type=int, default=7, metavar="N", help="samples of each entry")
    add("--burst", type=int, default=20, metavar="MS", help="the length of a sample")
    options = parser.parse_args()
    options.workloads = [
        w for w in WORKLOADS if any(fnmatch.fnmatch(w.name, p) for p in options.only.split(","))
    ]
    if not options.workloads:
        parser.error(f"no workload matches '{options.only}'")
    if options.rounds < 1 or options.burst < 1:
        parser.error("--rounds and --burst must be at least 1")
    return options


class _Row:
    """A workload's processes, one for each mode, and what they have answered."""

    def __init__(self, remotes: dict[str, Remote]) -> None:
        self.remotes = remotes
        self.entries = [Entry(mode, graphed) for mode in remotes for graphed in (False, True)]

    def await_start(self, patience: float) -> None:
        for mode, remote in self.remotes.items():
            try:
                remote.receive(patience - elapsed())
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


def _start(options: argparse.Namespace, stack: contextlib.ExitStack) -> dict[str, _Row]:
    with phase("imports"):
        from .contender import Contender

    folder = options.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
    folder.mkdir(parents=True, exist_ok=True)
    rows = {}
    for workload in options.workloads:
        remotes = {}
        for mode in (OURS, *options.peers):
            make = functools.partial(Contender, workload, mode, folder, options.cache.resolve())
            remotes[mode] = Remote(f"{workload.name} {mode}", make)
            stack.callback(remotes[mode].close)
        rows[workload.name] = _Row(remotes)
    return rows


def main() -> int:
    options = _parse_arguments()
    options.output.parent.mkdir(parents=True, exist_ok=True)
    results: dict[str, list[Entry]] = {}
    with contextlib.ExitStack() as stack:
        rows = _start(options, stack)
        # The other processes are in groups of their own, and would live on.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit("terminated"))
        for row in rows.values():
            row.await_start(options.patience)
        log("nothing compiles any more")
        for name, row in rows.items():
            with phase(f"{name}, checks"):
                row.check()
            with phase(f"{name}, samples"):
                row.sample(options.rounds, options.burst)
            print(describe(name, row.entries) + row.describe_attention(), flush=True)
            row.close()
            results[name] = row.entries
            options.output.write_text(tabulate(results, options.output.suffix == ".tsv"))
        print(tabulate(results), flush=True)
    return int(any(e.failure for entries in results.values() for e in entries if e.mode == OURS))
