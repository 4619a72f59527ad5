"""`async with chats.turn(...)`: the caller's half of a turn.

It is a class rather than a generator, and holds no cancel scope, so any task may exit it.
"""

from collections.abc import Callable
from contextlib import nullcontext
from types import TracebackType

from actors._engine.conversations.roster import Roster
from actors._engine.observer import TurnKind
from actors._engine.turns.observed import Observed
from actors._engine.turns.state import TurnState
from actors._engine.turns.turn import Turn
from actors._engine.turns.waits import caused_by

_UNOBSERVED = nullcontext()


class TurnScope:
    __slots__ = ("_id", "_kind", "_owner", "_roster", "_state", "_turn", "_used")
    _turn: Turn

    def __init__(
        self,
        roster: Callable[[], Roster],
        owner: object,
        id: object,
        state: TurnState,
        kind: TurnKind = "turn",
    ) -> None:
        self._roster = roster  # returns the roster, or raises if no request may begin
        self._owner, self._id = owner, id
        self._state, self._kind = state, kind
        self._used = False

    async def __aenter__(self) -> Turn:
        if self._used:
            raise RuntimeError("a turn can be entered only once; call turn() again")
        roster, state = self._roster(), self._state
        self._used, state.task = True, roster.shared.runtime.current_task()
        telemetry, observer = roster.shared.settings.telemetry, None
        if telemetry.observer is not None:
            observer = Observed(telemetry, self._kind, self._id, state)
        try:
            with observer.waiting("enter") if observer else _UNOBSERVED:
                self._turn = Turn(await roster.ask(self._owner, self._id, state), state, observer)
                state.check_not_revoked()
        except BaseException as failure:
            if observer is not None:
                observer.ended(None, failure)
            raise
        roster.note_entry(state)
        if observer is not None:
            observer.entered()
        # A reply commits its decisions after it has been announced.
        if state.decisions is not None and self._kind == "turn":
            try:
                await self._turn._decide()
            except BaseException as failure:
                await self.__aexit__(type(failure), failure, None)
                raise
        return self._turn

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        state, actor, observer = self._state, self._turn._actor, self._turn._observer
        try:
            if error is not None:
                actor.abandon(state)
            if state.streams:
                await self._turn._close_streams()
            actor.finish(state)  # does nothing if the turn was abandoned or revoked
            # A cancelled caller cannot wait, so the actor makes its partial commit without it.
            may_commit = state.keeps_draft or state.has_committed
            if not state.answered and (
                error is None or (may_commit and isinstance(error, Exception))
            ):
                state.waiter = actor.shared.runtime.waiter()
                with observer.waiting("commit") if observer else _UNOBSERVED:
                    await state.waiter
        except BaseException as failure:
            actor.abandon(state)
            if observer is not None:
                observer.ended(error, failure)
            raise
        if observer is not None:
            observer.ended(error, None)

        if error is not None and not caused_by(state.revocation, error):
            return  # the body's own exception is never replaced
        # This comes before `TurnAborted`, which implies that a partial reply was kept.
        if state.error is not None:
            raise state.error
        if error is None:
            state.check_not_revoked()
