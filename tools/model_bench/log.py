"""Progress on standard error, with the time since the tool started."""

import contextlib
import sys
import time
from collections.abc import Iterator

_START = time.monotonic()


def elapsed() -> float:
    return time.monotonic() - _START


def log(message: str) -> None:
    # One write, so that the lines of several processes do not mix.
    sys.stderr.write(f"[{elapsed():6.1f}] {message}\n")


@contextlib.contextmanager
def phase(name: str) -> Iterator[None]:
    start = elapsed()
    yield
    log(f"{name}: {elapsed() - start:.1f} s")
