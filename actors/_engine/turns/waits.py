"""The waits in a turn's body that a revocation cuts short: `run`, and each step of a stream.

They nest, as when a reply's answer reads `turn.stream`. A revocation cancels only each task's
innermost. That then raises the reason, which passes out through the rest as an ordinary exception,
so the clean-up on its way is not cancelled too. Only `run` is *insistent*: it promises to cancel
its action, so it does that even if the action has swallowed the exception.
"""

from collections.abc import Callable
from types import TracebackType
from typing import Protocol

import anyio

from actors._errors import ActorsError
from actors._runtime import Interrupt, Runtime


class Revocable(Protocol):
    revocation: ActorsError | None

    def check_not_revoked(self) -> None: ...


def caused_by(revocation: ActorsError | None, error: BaseException) -> bool:
    """Whether `error` is that revocation, or a task group's bundle of nothing else."""
    if isinstance(error, BaseExceptionGroup):
        return all(caused_by(revocation, each) for each in error.exceptions)
    return type(error) is type(revocation)


class Waits:
    def __init__(self, runtime: Runtime) -> None:
        self.runtime = runtime
        self.current: list[Interruptible] = []  # outermost first

    def cut_short(self) -> None:
        for wait in {wait.task: wait for wait in self.current}.values():
            wait.interrupt.cancel()

    def insist(self, task: object) -> None:
        """The task has left a wait that was cut short."""
        for wait in self.current:
            if wait.task is task and wait.insistent:
                wait.interrupt.cancel()


class Interruptible:
    """A block that a revocation cuts short, and that raises the reason in its place.

    It can be entered again and again, so a stream needs only one.
    """

    __slots__ = ("_new_interrupt", "_turn", "_waits", "insistent", "interrupt", "task")

    def __init__(self, turn: Revocable, waits: Waits, insistent: bool) -> None:
        self._turn, self._waits, self.insistent = turn, waits, insistent
        self._new_interrupt: Callable[[], Interrupt] = (
            anyio.CancelScope if insistent else waits.runtime.interrupt
        )

    def __enter__(self) -> None:
        self._turn.check_not_revoked()
        self.task, self.interrupt = self._waits.runtime.current_task(), self._new_interrupt()
        self.interrupt.__enter__()
        self._waits.current.append(self)

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._waits.current.remove(self)
        revocation = self._turn.revocation
        try:
            if self.interrupt.__exit__(kind, error, traceback):
                error = None
        except ExceptionGroup as rest:  # what a cancel scope left of a group
            if not caused_by(revocation, rest):
                raise
            error = None
        finally:
            if revocation is not None:
                self._waits.insist(self.task)
        if error is None or (isinstance(error, ExceptionGroup) and caused_by(revocation, error)):
            self._turn.check_not_revoked()
