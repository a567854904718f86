"""Locks between processes. They are on files, so that a process that is killed lets go."""

import contextlib
import fcntl
from collections.abc import Iterator
from pathlib import Path

CARD_LOCK = "card.lock"


class Turns:
    """A process that has its turn may ask again."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.is_held = False

    def alone(self) -> contextlib.AbstractContextManager[None]:
        return self._hold(fcntl.LOCK_EX)

    def shared(self) -> contextlib.AbstractContextManager[None]:
        """With others that share, but not with one that needs to be alone."""
        return self._hold(fcntl.LOCK_SH)

    @contextlib.contextmanager
    def _hold(self, kind: int) -> Iterator[None]:
        if self.is_held:
            yield
            return
        with self.path.open("a") as file:
            fcntl.flock(file, kind)
            self.is_held = True
            try:
                yield
            finally:
                self.is_held = False
                # Closing would not do: a process forked meanwhile has the file open too.
                fcntl.flock(file, fcntl.LOCK_UN)
