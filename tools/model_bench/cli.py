"""Times whole models beside PyTorch's modes, and prints the ratio of its best time to ours.
Needs a GPU, PyTorch, transformers 5 and onnxscript."""

import argparse
import contextlib
import fnmatch
import functools
import statistics
import sys
import tempfile
import time
from pathlib import Path

from bench.sampling import round_order

from .process import CONTEXT, Failure, Remote
from .results import OURS, Entry, describe, fastest, ratio, reject_wrong
from .workloads import WORKLOADS, Workload

PEERS = ("eager", "compile", "max-autotune")
_ROUNDS = 7
_PAUSE_SECONDS = 0.02


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python3 tools/model_bench", description=__doc__)
    add = parser.add_argument
    add("--only", default="*", metavar="A,B", help=", ".join(w.name for w in WORKLOADS))
    add("--peers", nargs="*", default=PEERS, choices=PEERS)
    add("--keep", type=Path, metavar="DIR", help="leave the exports here, and reuse those found")
    add("--patience", type=float, default=900, metavar="SECONDS", help="for all to compile")
    options = parser.parse_args()
    options.workloads = [
        w for w in WORKLOADS if any(fnmatch.fnmatch(w.name, p) for p in options.only.split(","))
    ]
    if not options.workloads:
        parser.error(f"no workload matches '{options.only}'")
    return options


def _sample(entries: list[Entry], remotes: dict[str, Remote]) -> None:
    """In turn, so that all meet the same clocks. Peers far behind drop out after one round."""
    for round_number in range(_ROUNDS):
        best = fastest(entries, ours=False)
        for entry in (entries[index] for index in round_order(len(entries), round_number)):
            if entry.failure or (best and entry.milliseconds > 2 * best.milliseconds):
                continue
            time.sleep(_PAUSE_SECONDS)
            try:
                entry.samples.append(remotes[entry.mode].call("sample", entry.graphed))
            except Failure as failure:
                entry.failure = str(failure)


def _measure(
    workload: Workload, remotes: dict[str, Remote], failures: dict[str, str]
) -> list[Entry]:
    entries = [
        Entry(mode, graphed, failure=failures.get(mode, ""))
        for mode in remotes
        for graphed in (False, True)
    ]
    for entry in (entry for entry in entries if not entry.failure):
        try:
            entry.error = remotes[entry.mode].call("check", entry.graphed)
        except Failure as failure:
            entry.failure = str(failure)
    reject_wrong(entries)
    _sample(entries, remotes)
    print(describe(workload.name, entries), flush=True)
    if best := fastest(entries, ours=False):
        with contextlib.suppress(Failure):
            print(f"  attention in {best.mode}: {remotes[best.mode].call('attention_kernel'):.70}")
    return entries


def _await(remotes: dict[str, Remote], deadline: float) -> dict[str, str]:
    failures = {}
    for mode, remote in remotes.items():
        try:
            remote.receive(deadline - time.monotonic())
        except Failure as failure:
            failures[mode] = str(failure)
    return failures


def main() -> int:
    options = _parse_arguments()
    deadline = time.monotonic() + options.patience
    from .contender import Contender

    card = CONTEXT.RLock()
    with contextlib.ExitStack() as stack:
        folder = options.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.mkdir(parents=True, exist_ok=True)
        remotes: dict[Workload, dict[str, Remote]] = {w: {} for w in options.workloads}
        for workload, own in remotes.items():
            for mode in (OURS, *options.peers):
                own[mode] = Remote(functools.partial(Contender, workload, mode, folder, card))
                stack.callback(own[mode].close)
        # Nothing is timed until nothing compiles.
        failures = {workload: _await(own, deadline) for workload, own in remotes.items()}
        print(
            f"ready after {time.monotonic() - deadline + options.patience:.0f} s", file=sys.stderr
        )
        results = [_measure(workload, own, failures[workload]) for workload, own in remotes.items()]

    if ratios := [found for entries in results if (found := ratio(entries))]:
        mean = statistics.geometric_mean(ratios)
        print(f"geometric mean of {len(ratios)}: {mean:.2f}x; worst {min(ratios):.2f}x")
    return int(any(e.failure for entries in results for e in entries if e.mode == OURS))
