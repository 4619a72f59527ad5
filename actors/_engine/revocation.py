"""How a turn's body learns that it has lost the turn."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from actors._errors import ActorsError
from actors._runtime import Interrupt


class Revocation:
    error: ActorsError | None = None
    _waits: tuple[Interrupt, ...] = ()

    def __init__(self, new_interrupt: Callable[[], Interrupt]) -> None:
        self._new_interrupt = new_interrupt

    def check(self) -> None:
        if self.error is not None:
            raise copy.copy(self.error)  # so that tracebacks do not pile up on one object

    def set(self, error: ActorsError) -> None:
        self.error = error
        self._interrupt()

    @contextmanager
    def interruptible(self, wait: Interrupt | None = None) -> Iterator[None]:
        """Cut the block short on revocation, and raise the reason in its place."""
        self.check()
        wait = wait or self._new_interrupt()
        self._waits += (wait,)
        try:
            with wait:
                yield
        finally:
            self._waits = tuple(other for other in self._waits if other is not wait)
            if self.error is not None:
                self._interrupt()
        self.check()

    def _interrupt(self) -> None:
        # One at a time, innermost first, so that a stream under `run` gets to clean up.
        if self._waits:
            self._waits[-1].cancel()
