"""Puts the course of one turn into the plain values that an observer is given."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Literal

from actors._engine.names import checked_id
from actors._engine.observer import Skipped, T, Telemetry, TurnKind, TurnObserver
from actors._engine.stats import outcome_of
from actors._engine.turns.state import TurnState
from actors._errors import ConversationUnavailable


class Observed:
    def __init__(
        self, telemetry: Telemetry, kind: TurnKind, unchecked_id: object, state: TurnState
    ) -> None:
        id = None
        # A malformed id could be anything that a client sent, so it is not passed on.
        with suppress(ConversationUnavailable):
            id = checked_id(unchecked_id)
        self._observer = telemetry.tell(lambda observer: observer.turn(kind, id))
        self._guard, self._state = telemetry.guard, state

    def _tell(self, call: Callable[[TurnObserver], T]) -> T | None:
        return None if self._observer is None else self._guard(call, self._observer)

    @contextmanager
    def waiting(self, step: Literal["enter", "save", "commit"]) -> Iterator[None]:
        done = self._tell(lambda observer: observer.waiting(step))
        failure: BaseException | None = None
        try:
            yield
            failure = self._state.error if step == "commit" else None
        except BaseException as error:
            failure = None if isinstance(error, Skipped) else error
            raise
        finally:
            if done is not None:
                self._guard(done, failure)

    def entered(self) -> None:
        self._tell(lambda observer: observer.entered())

    def ended(self, body_error: BaseException | None, error: BaseException | None) -> None:
        """Report the ending. `error` is an exception raised while entering or leaving the turn."""
        self._tell(lambda observer: observer.ended(*self._ending(body_error, error)))

    def _ending(
        self, body_error: BaseException | None, error: BaseException | None
    ) -> tuple[str, BaseException | None]:
        state = self._state
        if state.revocation is not None:
            return outcome_of(state.revocation), state.error or state.revocation
        if body_error is not None:
            return "rolled_back", None if isinstance(body_error, Skipped) else body_error
        if error is None:
            return "committed" if state.error is None else outcome_of(state.error), state.error
        if not isinstance(error, Exception):
            return "cancelled", error
        if isinstance(error, Skipped):
            return "skipped", None
        return "refused" if state.phase == "waiting" else "rolled_back", error
