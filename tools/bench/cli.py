"""Times Warpsmith beside its peers on each row of a workloads file, and prints the ratio of the
best peer's time to ours. Needs a GPU, PyTorch and onnx."""

import argparse
import os
import shlex
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from itertools import chain
from pathlib import Path

import warpsmith

from .bundles import build_entries
from .draw import draw_workloads
from .entries import ALL_PEERS, COMPILING_PEERS, Contest, Entry, Status, choose_peers
from .outputs import spare_inputs
from .replies import Failure
from .report import Outcome, format_summary, record
from .tsv import TableError
from .worker import Worker, start_fork_server, warm_peers
from .workloads import Workload, WorkloadError, read_workloads, select

_SUITE = Path(__file__).with_name("workloads.tsv")


def _words(text: str) -> list[str]:
    return text.split(",")


def attach_variants(arguments: list[str]) -> list[str]:
    """argparse would take the compiler's flags after --variant for options of ours."""
    words = iter(arguments)
    return [f"{w}={next(words, '')}" if w == "--variant" else w for w in words]


def parse_arguments(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser("python3 tools/bench", description=__doc__)
    add = parser.add_argument
    rows = parser.add_mutually_exclusive_group()
    rows.add_argument("workloads", nargs="?", type=Path, default=_SUITE)
    rows.add_argument("--seed", type=int, metavar="N", help="draw random rows in place of a file's")
    add("--only", type=_words, default=[], metavar="A,B", help="rows or groups; * is a wildcard")
    add("--target", default="native", help="what to compile for (default: this card)")
    add(
        "--peers",
        type=_words,
        default=[],
        metavar="A,B",
        help=f"those to keep, no-NAME for those to drop, or none: {', '.join(ALL_PEERS)}",
    )
    add("--no-dynamic", action="store_true", help="leave out the bundle with a dynamic shape")
    add("--variant", action="append", default=[], metavar="FLAGS", help="add a column of ours")
    add("-o", "--output", type=Path, default=Path("build/bench.tsv"), metavar="FILE.tsv")
    add("--keep", type=Path, metavar="DIR", help="leave models, bundles and caches here")
    add("-j", "--jobs", type=int, default=len(os.sched_getaffinity(0)))

    options = parser.parse_args(attach_variants(arguments))
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")
    for peer in options.peers:
        if peer != "none" and peer.removeprefix("no-") not in ALL_PEERS:
            parser.error(f"unknown peer '{peer}'")
    return options


def _peers_of(workload: Workload, options: argparse.Namespace, card_major: int) -> list[str]:
    try:
        workload.check()
    except WorkloadError:
        return []
    mma_sync_only = options.target.startswith("sm_8") and card_major == 9
    return choose_peers(workload, options.peers, mma_sync_only)


def _run(workloads: list[Workload], options: argparse.Namespace, work: Path) -> Iterator[Outcome]:
    """Bundles compile in the background, in the order in which they are needed."""
    cache = work / "peers"
    start_fork_server(cache)
    with ExitStack() as stack:
        compilers, writers = (ThreadPoolExecutor(options.jobs) for _ in range(2))
        for pool in (compilers, writers):
            stack.callback(pool.shutdown, cancel_futures=True)
        folders = [work / f"{i}-{w.name.replace('/', '-')}" for i, w in enumerate(workloads)]
        settings = (options.target, not options.no_dynamic, options.variant, compilers)
        builds = [
            writers.submit(build_entries, workload, folder, *settings)
            for workload, folder in zip(workloads, folders, strict=True)
        ]

        worker = stack.enter_context(closing(Worker()))
        print(f"{worker.card.description}, target {options.target}", flush=True)
        peers = [_peers_of(workload, options, worker.card.major) for workload in workloads]
        slow = [
            (name, workload)
            for workload, names in zip(workloads, peers, strict=True)
            for name in names
            if name in COMPILING_PEERS
        ]
        if len(slow) > 1:
            warm_peers(slow, cache, options.jobs)

        for workload, folder, build, names in zip(workloads, folders, builds, peers, strict=True):
            contest = Contest(workload, folder, build.result())
            if contest.is_worth_timing:
                contest.entries[:0] = [Entry(name, is_peer=True) for name in names]
            yield Outcome(workload, worker.measure(contest))


def split_flags(flags: str) -> list[str]:
    try:
        return shlex.split(flags)
    except ValueError as error:
        raise WorkloadError(f"the variant '{flags}' cannot be split into words: {error}") from None


def _benchmark(options: argparse.Namespace) -> list[Outcome]:
    is_drawn = options.seed is not None
    rows = draw_workloads(options.seed) if is_drawn else read_workloads(options.workloads)
    if not rows:
        raise WorkloadError(f"{options.workloads} has no rows")
    workloads = select(rows, options.only)
    variants = [*options.variant, *(flags for row in rows for flags in row.variants)]
    spare_inputs(options.output, [options.workloads, *chain(*map(split_flags, variants))])
    options.output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        return record(
            _run(workloads, options, (options.keep or Path(scratch)).resolve()), options.output
        )


def main() -> int:
    options = parse_arguments(sys.argv[1:])
    started = time.monotonic()
    try:
        outcomes = _benchmark(options)
    except (OSError, Failure, TableError, warpsmith.Error) as error:
        print(f"bench: {error}", file=sys.stderr)
        return 1
    print(f"\n{format_summary(outcomes)}")
    print(f"\nWrote {options.output} in {time.monotonic() - started:.0f} s.")
    statuses = {entry.status for outcome in outcomes for entry in outcome.ours}
    return 1 if statuses & {Status.FAILED, Status.WRONG} else 0
