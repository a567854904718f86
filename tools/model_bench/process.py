"""Calls to an object that lives in a process of its own."""

import contextlib
import multiprocessing
import os
import signal
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

# A fork shares the imports. That is safe because the parent never touches the GPU.
CONTEXT = multiprocessing.get_context("fork")


class Failure(Exception):
    pass


def _serve(connection: Connection, parents: Connection, make: Callable[[], object]) -> None:
    # A group of its own lets the parent end it together with its compilers.
    os.setpgid(0, 0)
    # Otherwise this process would not notice its parent's end.
    parents.close()

    def answer(compute: Callable[[], Any]) -> None:
        try:
            connection.send(compute())
        except Exception as error:
            traceback.print_exc()
            connection.send(Failure(f"{type(error).__name__}: {error}".splitlines()[0]))

    made: list[object] = []
    answer(lambda: made.append(make()))
    while made:
        method, arguments = connection.recv()
        answer(lambda: getattr(made[0], method)(*arguments))  # noqa: B023


class Remote:
    """The first `receive` waits until the object is made."""

    def __init__(self, make: Callable[[], object]) -> None:
        self.connection, theirs = CONTEXT.Pipe()
        self.process = CONTEXT.Process(target=_serve, args=(theirs, self.connection, make))
        self.process.start()
        theirs.close()

    def receive(self, seconds: float) -> Any:
        try:
            if not self.connection.poll(max(seconds, 0)):
                self.close()
                raise Failure("it ran out of time")
            reply = self.connection.recv()
        except (EOFError, OSError):
            raise Failure("its process ended") from None
        if isinstance(reply, Failure):
            raise reply
        return reply

    def call(self, method: str, *arguments: Any) -> Any:
        with contextlib.suppress(OSError):
            self.connection.send((method, arguments))
        return self.receive(60)

    def close(self) -> None:
        if self.process.pid and self.process.is_alive():
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.kill()
            self.process.join()
