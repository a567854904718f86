"""Replies from a child process, which may fail, die or hang."""

from multiprocessing.connection import Connection
from typing import Any


class Failure(Exception):
    """There is no result. A child may send one in place of its reply."""


class Timeout(Failure):
    """The child may still be running."""


def receive(child: Connection, seconds: float) -> Any:
    try:
        if not child.poll(seconds):
            raise Timeout(f"no answer in {seconds:.0f} s")
        reply = child.recv()
    except (EOFError, OSError):
        raise Failure("the process died") from None
    if isinstance(reply, Failure):
        raise reply
    return reply
