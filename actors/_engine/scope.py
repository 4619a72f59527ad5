"""`async with chats.turn(...)`: the caller's half of a turn.

It is a class rather than a generator, and holds no cancel scope, so any task may exit it.
"""

from collections.abc import Callable
from types import TracebackType

from actors._engine.actor import Actor
from actors._engine.mailbox import Hold
from actors._engine.names import key_digest
from actors._engine.roster import Roster
from actors._engine.turn import Turn


class TurnScope:
    __slots__ = ("_actor", "_hold", "_id", "_keep_partial", "_key", "_owner", "_roster", "_wait")
    _actor: Actor

    def __init__(
        self,
        roster: Callable[[], Roster],
        owner: object,
        conversation_id: object,
        key: str | None,
        keep_partial: bool,
        if_busy: str,
    ) -> None:
        if if_busy not in ("wait", "reject"):
            raise ValueError('if_busy must be "wait" or "reject"')
        self._roster = roster
        self._owner, self._id = owner, conversation_id
        self._key = None if key is None else key_digest(key)
        self._keep_partial = keep_partial
        self._wait = if_busy == "wait"
        self._hold: Hold | None = None

    async def __aenter__(self) -> Turn:
        if self._hold is not None:
            raise RuntimeError("a turn can be entered only once; call turn() again")
        roster = self._roster()
        runtime = roster.shared.runtime
        hold = self._hold = Hold(
            runtime.signal(), runtime.current_task(), self._key, self._keep_partial, self._wait
        )
        self._actor = await roster.ask(self._owner, self._id, hold)
        hold.turn._revocation.check()
        return hold.turn

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        hold, actor = self._hold, self._actor
        assert hold is not None
        turn = hold.turn
        # A cancelled caller cannot wait, so the actor makes its partial commit without it.
        may_commit = error is None or (turn.keep_partial and isinstance(error, Exception))
        try:
            if error is not None:
                actor.abandon(hold)
            if turn._streams:
                await turn._close_streams()
            actor.finish(hold)  # unless it was abandoned or revoked
            if may_commit and not hold.answered:
                await hold.signal.wait()
        except BaseException:
            actor.abandon(hold)
            raise

        if error is not None and not turn._revocation.caused(error):
            return  # the body's own exception is never replaced
        if hold.error is not None:  # before TurnAborted, which implies that a partial turn was kept
            raise hold.error
        if error is None:
            turn._revocation.check()
