"""Times single operators of every family at seeded random shapes, and prints the ratio of the best
peer's time to ours. Needs a GPU, PyTorch and onnx."""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from ..cli import attach_variants, split_flags
from ..entries import Status
from ..outputs import spare_inputs
from ..replies import Failure
from ..report import Outcome, record
from ..workloads import WorkloadError, select
from .bundles import build_entries
from .rows import Recipe, draw_rows, lstm_rows
from .summary import format_sweep
from .workers import PEERS, Builder, Settings, run_rows


def make_parser(
    name: str, description: str, peers: Sequence[str], rows: int
) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"python3 -m tools.bench.{name}", description=description)
    add = parser.add_argument
    add("--seed", type=int, default=0)
    add("--rows", type=int, default=rows, help="how many random rows")
    add("--only", default="*", metavar="A,B", help="rows or families; * is a wildcard")
    add("--list", action="store_true", help="print the rows, and run nothing")
    add("--target", help="what to compile for (default: this card)")
    add("--peers", default=",".join(peers), metavar="A,B", help="none, or some of %(default)s")
    add("--variant", action="append", default=[], metavar="FLAGS", help="add a column of ours")
    add("--candidates", type=int, default=0, metavar="N", help="time N further candidates")
    add("-o", "--output", type=Path, default=Path(f"build/{name}.tsv"), metavar="FILE.tsv")
    add("--keep", type=Path, metavar="DIR", help="leave models, bundles and caches here")
    add("-j", "--jobs", type=int, default=min(len(os.sched_getaffinity(0)), 16))
    return parser


def parse_arguments(
    parser: argparse.ArgumentParser, arguments: list[str], peers: Sequence[str]
) -> argparse.Namespace:
    options = parser.parse_args(attach_variants(arguments))
    if options.jobs < 1 or options.rows < 0 or options.candidates < 0:
        parser.error("--jobs must be at least 1, and --rows and --candidates at least 0")
    wanted = set(options.peers.split(","))
    options.peers = [peer for peer in peers if peer in wanted]
    if unknown := wanted - {*peers, "none"}:
        parser.error(f"unknown peer '{min(unknown)}'")
    return options


def _measure(rows: list[Recipe], options: argparse.Namespace, build: Builder) -> list[Outcome]:
    spare_inputs(options.output, [word for flags in options.variant for word in split_flags(flags)])
    options.output.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        folder = (options.keep or Path(scratch)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        choices = (options.target, options.peers, options.variant, options.candidates, build)
        return record(run_rows(rows, Settings(folder, *choices), options.jobs), options.output)


def sweep(
    drawn: Sequence[Recipe],
    options: argparse.Namespace,
    build: Builder,
    summarize: Callable[[Sequence[Outcome]], str],
) -> int:
    """Gives the exit status."""
    started = time.monotonic()
    try:
        rows = select(drawn, options.only.split(","))
        if options.list:
            for row in rows:
                print(f"{row.name:<24}{row.bytes_moved() / 1e6:7.1f} MB  {row.case()}")
            return 0
        outcomes = _measure(rows, options, build)
    except (OSError, Failure, WorkloadError) as error:
        print(f"sweep: {error}", file=sys.stderr)
        return 1
    print(f"\n{summarize(outcomes)}")
    print(f"\nWrote {options.output} in {time.monotonic() - started:.0f} s.")
    statuses = {entry.status for outcome in outcomes for entry in outcome.ours}
    return 1 if statuses & {Status.FAILED, Status.WRONG} else 0


def main() -> int:
    options = parse_arguments(make_parser("sweep", __doc__, PEERS, rows=220), sys.argv[1:], PEERS)
    rows = draw_rows(options.seed, options.rows)
    # These are bound by latency or arithmetic, so they stay out of the mean of a whole sweep.
    if options.only != "*":
        rows += lstm_rows()
    return sweep(rows, options, build_entries, format_sweep)
