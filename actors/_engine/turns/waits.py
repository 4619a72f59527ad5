"""The waits in a turn's body that a revocation cuts short: `run`, and each step of a stream.

They nest, as when a reply's answer reads `turn.stream`. A revocation cancels only each task's
innermost wait. That wait then raises the revocation's error, which passes out through the other
waits as an ordinary exception, so the clean-up on its way is not cancelled too. Only `run` is
*insistent*: it promises to cancel its action, so it does that even if the action has swallowed the
exception.
"""

from types import TracebackType
from typing import TYPE_CHECKING

import anyio

from actors._errors import ActorsError
from actors._runtime import Runtime

if TYPE_CHECKING:
    from actors._engine.turns.state import TurnState


def caused_by(revocation: ActorsError | None, error: BaseException) -> bool:
    """Whether `error` is the revocation's error, or an exception group that holds only that."""
    if isinstance(error, BaseExceptionGroup):
        return all(caused_by(revocation, each) for each in error.exceptions)
    return type(error) is type(revocation)


class Interruptible:
    """A block that a revocation cuts short, and that raises the reason in its place.

    It can be entered again and again, so a stream needs only one.
    """

    __slots__ = ("_runtime", "_turn", "insistent", "interrupt", "task")

    def __init__(self, turn: "TurnState", runtime: Runtime, insistent: bool) -> None:
        self._turn, self._runtime, self.insistent = turn, runtime, insistent

    def __enter__(self) -> None:
        self._turn.check_not_revoked()
        self.task = self._runtime.current_task()
        self.interrupt = anyio.CancelScope() if self.insistent else self._runtime.interrupt()
        self.interrupt.__enter__()
        self._turn.waits[self] = None

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        del self._turn.waits[self]
        revocation = self._turn.revocation
        try:
            if self.interrupt.__exit__(kind, error, traceback):
                error = None
        # The rest of a group, once the cancel scope has removed its cancellation.
        except ExceptionGroup as rest:
            if not caused_by(revocation, rest):
                raise
            error = None
        finally:
            for outer in self._turn.waits if revocation is not None else ():
                if outer.task is self.task and outer.insistent:
                    outer.interrupt.cancel()
        if error is None or (isinstance(error, ExceptionGroup) and caused_by(revocation, error)):
            self._turn.check_not_revoked()
