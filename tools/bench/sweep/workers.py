"""Processes that each take one row at a time. A row that crashes or hangs costs only itself."""

import contextlib
import multiprocessing
import os
import queue
import signal
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection
from pathlib import Path

from model_bench.turns import Turns

from ..entries import Entry, Status
from ..replies import Failure, receive
from ..report import Outcome
from ..worker import start_fork_server
from .rows import Recipe

PEERS = ("compile", "eager", "atomic")
_PROCESSES = multiprocessing.get_context("forkserver")
_COMPILE_PATIENCE_SECONDS = 90
_WAITING_PATIENCE_SECONDS = 3600

# Compiles our entries for a case, as `bundles.build_entries` does.
Builder = Callable[..., list[Entry]]


@dataclass(frozen=True)
class Settings:
    folder: Path
    target: str | None  # by default, the card's
    peers: Sequence[str]
    variants: Sequence[str]
    candidates: int
    build: Builder


def _serve(parent: Connection, settings: Settings) -> None:
    os.setpgrp()  # so that its compilers end with it
    warnings.simplefilter("ignore")

    def announce(stage: str, patience: float | None) -> None:
        parent.send((stage, patience or _WAITING_PATIENCE_SECONDS))

    try:
        import torch
        from torch._inductor.runtime.benchmarking import benchmarker

        from ..gpu import Gpu
        from .measure import Bout

        # Its autotuner clears L2 before each launch, which must outlast a busy host's delay.
        benchmarker.L2_cache_size = 256 << 20
        torch.set_num_threads(1)
        card = Turns(settings.folder / "card.lock")
        announce("starting", None)
        with card.shared():
            gpu = Gpu()
            gpu.time(lambda: torch.zeros(1, device="cuda"))
            if "cudnn" in settings.peers:
                # The library loads now, and not while this process has the card to itself.
                torch.conv2d(*torch.zeros(2, 8, 8, 3, 3, device="cuda"))
                torch.backends.cudnn.benchmark = True
        target = settings.target or gpu.target
        parent.send(f"{gpu.description}, target {target}")

        while True:
            row: Recipe = parent.recv()
            case = row.case()
            announce("compiling ours", _COMPILE_PATIENCE_SECONDS)
            folder = settings.folder / row.name
            entries = settings.build(case, folder, target, settings.variants, settings.candidates)
            if any(entry.status is Status.OK for entry in entries):
                names = [n for n in settings.peers if case.is_atomic or n != "atomic"]
                peers = [Entry(name, is_peer=True, is_aside=name == "atomic") for name in names]
                announce("compiling the peer", _COMPILE_PATIENCE_SECONDS)
                entries = Bout(row, gpu, card, announce).measure([*peers, *entries])
            parent.send(entries)
    except Exception as error:
        with contextlib.suppress(OSError):
            parent.send(Failure(f"{type(error).__name__}: {error}"))


class _Worker:
    """Its process starts when it is first needed, and again after a failure."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.child: Connection | None = None
        self.stage = "starting"

    def _answer(self) -> object:
        assert self.child
        patience: float = _COMPILE_PATIENCE_SECONDS
        while isinstance(message := receive(self.child, patience), tuple):
            self.stage, patience = message
        return message

    def start(self) -> str:
        """Describes the card."""
        self.child, theirs = _PROCESSES.Pipe()
        self.process = _PROCESSES.Process(target=_serve, args=(theirs, self.settings))
        self.process.start()
        theirs.close()
        return str(self._answer())

    def close(self) -> None:
        if self.child and self.process.pid:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.kill()
            self.child = None

    def measure(self, row: Recipe) -> list[Entry]:
        try:
            if not self.child:
                self.start()
            assert self.child
            self.child.send(row)
            entries = self._answer()
            assert isinstance(entries, list)
            return entries
        except (Failure, OSError) as loss:
            self.close()
            name = "dynamic" if row.case().symbols() else "fixed"
            return [Entry(name).out(Status.FAILED, f"while {self.stage}: {loss}")]


def run_rows(rows: Sequence[Recipe], settings: Settings, jobs: int) -> Iterator[Outcome]:
    """In the order in which they finish."""
    start_fork_server(settings.folder / "peers")
    workers = [_Worker(settings) for _ in range(min(jobs, len(rows)))]
    idle: queue.SimpleQueue[_Worker] = queue.SimpleQueue()

    def measure(row: Recipe) -> Outcome:
        worker = idle.get()
        try:
            entries = worker.measure(row)
        finally:
            idle.put(worker)
        first = next(index for index, entry in enumerate(entries) if not entry.is_peer)
        entries[first] = replace(entries[first], detail=f"{entries[first].detail} | {row.case()}")
        return Outcome(row, entries)

    threads = ThreadPoolExecutor(len(workers))
    try:
        print([*threads.map(_Worker.start, workers)][0], flush=True)
        for worker in workers:
            idle.put(worker)
        for future in as_completed([threads.submit(measure, row) for row in rows]):
            yield future.result()
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
        for worker in workers:
            worker.close()
