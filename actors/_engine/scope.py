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
        try:
            if error is not None:
                actor.abandon(hold)
            for stream in hold.turn._streams:
                await stream.aclose()
            actor.finish(hold)
            if error is not None and not (hold.turn.keep_partial and isinstance(error, Exception)):
                return
            if not hold.answered:
                await hold.signal.wait()
        except BaseException:
            actor.abandon(hold)
            raise
        # TurnAborted would tell the caller that its partial turn was kept, so a failure to
        # keep it takes that one's place. The body's own exception is never replaced.
        revoked = hold.turn._revocation.error
        if hold.error is not None and (error is None or type(error) is type(revoked)):
            raise hold.error
        if error is None:
            hold.turn._revocation.check()
