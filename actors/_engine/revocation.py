"""How a turn's body learns that it has lost the turn."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager

from actors._errors import ActorsError
from actors._runtime import Interrupt, Runtime


class Revocation:
    error: ActorsError | None = None
    _waits: tuple[tuple[object, Interrupt], ...] = ()  # each with its task, outermost first

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    def check(self) -> None:
        if self.error is not None:
            raise copy.copy(self.error)  # so that tracebacks do not pile up on one object

    def set(self, error: ActorsError) -> None:
        self.error = error
        self._interrupt()

    def caused(self, error: BaseException) -> bool:
        """Whether `error` is this revocation, or a task group's bundle of nothing else."""
        if isinstance(error, BaseExceptionGroup):
            return all(map(self.caused, error.exceptions))
        return type(error) is type(self.error)

    @contextmanager
    def interruptible(self, wait: Interrupt | None = None) -> Iterator[None]:
        """Cut the block short on revocation, and raise the reason in its place."""
        self.check()
        wait = wait or self._runtime.interrupt()
        self._waits += ((self._runtime.current_task(), wait),)
        try:
            with wait:
                yield
        except ExceptionGroup as group:
            if not self.caused(group):
                raise
        finally:
            self._waits = tuple(entry for entry in self._waits if entry[1] is not wait)
            if self.error is not None:
                self._interrupt()
        self.check()

    def _interrupt(self) -> None:
        # Only each task's innermost, so that a stream under `run` gets to clean up first.
        for wait in dict(self._waits).values():
            wait.cancel()
