"""Calls to an object that lives in a process of its own."""

import contextlib
import faulthandler
import multiprocessing
import os
import signal
import time
import traceback
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import Any

from bench.replies import Failure, Timeout, receive

from .log import log

# A fork shares the imports. That is safe because the parent never touches the GPU.
_CONTEXT = multiprocessing.get_context("fork")
# Not a SIGUSR, since the LLVM in Triton takes those.
_SHOW_STACK = signal.SIGURG


def _serve(connection: Connection, parents: Connection, make: Callable[[], object]) -> None:
    # A group of its own lets the parent end it together with its compilers.
    os.setpgid(0, 0)
    # Otherwise this process would not notice its parent's end.
    parents.close()
    faulthandler.register(_SHOW_STACK, all_threads=False)

    def answer(compute: Callable[[], Any]) -> None:
        try:
            connection.send(compute())
        except Exception as error:
            traceback.print_exc()
            connection.send(Failure(f"{type(error).__name__}: {error}".splitlines()[0]))

    # The first reply says only whether the object could be made.
    made: list[object] = []
    answer(lambda: made.append(make()))
    while made:
        method, arguments = connection.recv()
        answer(lambda: getattr(made[0], method)(*arguments))  # noqa: B023


class Remote:
    """The first `receive` waits until the object is made."""

    def __init__(self, name: str, make: Callable[[], object]) -> None:
        self.name = name
        self.connection, theirs = _CONTEXT.Pipe()
        self.process = _CONTEXT.Process(target=_serve, args=(theirs, self.connection, make))
        self.process.start()
        theirs.close()

    def receive(self, seconds: float = 60) -> Any:
        try:
            return receive(self.connection, max(seconds, 0))
        except Timeout:
            self._give_up()
            raise Failure("it ran out of time") from None

    def ask(self, method: str, *arguments: Any) -> None:
        with contextlib.suppress(OSError):
            self.connection.send((method, arguments))

    def call(self, method: str, *arguments: Any) -> Any:
        self.ask(method, *arguments)
        return self.receive()

    def _give_up(self) -> None:
        """Its stack tells a hang from a slow compiler."""
        log(f"{self.name} ran out of time")
        if self.process.pid:
            os.kill(self.process.pid, _SHOW_STACK)
            time.sleep(0.05)
        self.close()

    def _signal_group(self, number: int) -> None:
        if self.process.pid and self.process.is_alive():
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, number)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """With its compilers."""
        self._signal_group(signal.SIGSTOP)
        try:
            yield
        finally:
            self._signal_group(signal.SIGCONT)

    def close(self) -> None:
        if self.process.is_alive():
            self._signal_group(signal.SIGKILL)
            self.process.kill()
            self.process.join()
