"""Keeps the GPU in a child process. A kernel that faults or hangs ruins its process, and this way
costs only its own entry."""

import contextlib
import multiprocessing
import multiprocessing.forkserver
import os
import warnings
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection
from pathlib import Path

from .entries import Contest, Entry, Status
from .replies import Failure, receive
from .workloads import Workload

_PROCESSES = multiprocessing.get_context("forkserver")
_KERNEL_PATIENCE_SECONDS = 20
_LIBRARY_PATIENCE_SECONDS = 150


@dataclass(frozen=True)
class Card:
    description: str
    major: int


def start_fork_server(cache: Path) -> None:
    """Imports PyTorch once, in the background, for all children."""
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(cache)
    os.environ["TRITON_CACHE_DIR"] = str(cache / "triton")
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    _PROCESSES.set_forkserver_preload(["torch"])
    multiprocessing.forkserver.ensure_running()


def _warm(name: str, workload: Workload) -> None:
    from .gpu import Gpu
    from .measure import warm_peer

    warnings.simplefilter("ignore")
    # A peer that fails here fails again in the contest, which reports it.
    with contextlib.suppress(Exception):
        warm_peer(name, workload, Gpu())


def warm_peers(peers: list[tuple[str, Workload]], cache: Path, jobs: int) -> None:
    """Lets the peers that compile their kernels do so side by side, ahead of the timing."""
    for start in range(0, len(peers), jobs):
        batch = [_PROCESSES.Process(target=_warm, args=p) for p in peers[start : start + jobs]]
        for process in batch:
            process.start()
        for process in batch:
            process.join(_LIBRARY_PATIENCE_SECONDS)
            process.kill()
    # Those processes shared the GPU, so what they found fastest is not to be trusted.
    for choice in cache.rglob("*.best_config"):
        choice.unlink()


def _serve(parent: Connection) -> None:
    warnings.simplefilter("ignore")
    try:
        from .gpu import Gpu
        from .measure import measure

        gpu = Gpu()
        parent.send(Card(gpu.description, gpu.major))
        while True:
            parent.send(measure(parent.recv(), gpu, begin=parent.send))
            gpu.release_memory()
    except Exception as error:
        cause = error.__context__ or error
        with contextlib.suppress(OSError):
            parent.send(Failure(f"{type(cause).__name__}: {cause}"))


class Worker:
    def __init__(self) -> None:
        self._start()

    def _start(self) -> None:
        self._child, theirs = _PROCESSES.Pipe()
        self._process = _PROCESSES.Process(target=_serve, args=(theirs,))
        self._process.start()
        theirs.close()
        try:
            self.card: Card = receive(self._child, _LIBRARY_PATIENCE_SECONDS)
        except Failure:
            self.close()
            raise

    def close(self) -> None:
        self._process.kill()
        self._process.join(_KERNEL_PATIENCE_SECONDS)
        self._child.close()

    def measure(self, contest: Contest) -> list[Entry]:
        """Runs the contest, again without any entry that takes the process down."""
        entries = list(contest.entries)
        while (contest := replace(contest, entries=entries)).is_worth_timing:
            running, patience = None, _LIBRARY_PATIENCE_SECONDS
            try:
                self._child.send(contest)
                while not isinstance(message := receive(self._child, patience), list):
                    running = message
                    is_peer = running is not None and entries[running].is_peer
                    patience = _LIBRARY_PATIENCE_SECONDS if is_peer else _KERNEL_PATIENCE_SECONDS
                return message
            except (Failure, OSError) as loss:
                for index, entry in enumerate(entries):
                    if entry.status is Status.OK and running in (index, None):
                        entries[index] = entry.out(Status.FAILED, loss)
                self.close()
                self._start()
        return entries
