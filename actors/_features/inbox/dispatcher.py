"""Finds the inboxes that are due, and runs `on_post` for each."""

from contextlib import suppress

import anyio

from actors._durations import SECOND
from actors._engine.conversations.roster import Roster
from actors._engine.settings import Handler
from actors._engine.shared import Shared
from actors._engine.turns.state import TurnState
from actors._errors import ActorsError
from actors._features.inbox.attempts import Attempt
from actors._features.replies.replies import Replies
from actors.stores._protocol import Due

_POLL_SECONDS = 0.2
_TAKEN_AT_ONCE = 50  # few, so that a backlog spreads over the workers
_MOST_HANDLERS = 1000
_RESERVED_FOR = 2 * SECOND  # to claim the lease, which then keeps other workers away
_SLACK = SECOND // 1000  # stamps run a little ahead of a clock that stands still


class Dispatcher:
    def __init__(self, shared: Shared, roster: Roster, replies: Replies, handler: Handler) -> None:
        self._roster = roster
        self._shared, self._replies, self._handler = shared, replies, handler
        self._latest: dict[str, TurnState] = {}  # each conversation's, until its handler has ended

    async def run(self) -> None:
        """Until the shutdown begins. Handlers that are running then get its grace."""
        is_failing = False
        async with anyio.create_task_group() as tasks:
            while self._roster.accepting:
                found: list[tuple[str, bytes]] = []
                try:
                    found, is_failing = await self._take(), False
                except ActorsError as error:
                    if not is_failing:
                        self._shared.settings.log.error("store_failed", error)
                    is_failing = True
                for id, owner in found:
                    # One that is past waiting has let go, though its reply may still be publishing.
                    if id not in self._latest or self._latest[id].phase != "waiting":
                        self._latest[id] = self._new_turn()
                        tasks.start_soon(self._handle, owner.decode(), id, self._latest[id])
                await anyio.sleep(0 if len(found) == _TAKEN_AT_ONCE else _POLL_SECONDS)

    async def _take(self) -> list[tuple[str, bytes]]:
        room, settings = _MOST_HANDLERS - len(self._latest), self._shared.settings
        if room <= 0 or self._shared.overload(None):  # posts can wait, or go to another worker
            return []
        now, delay = settings.clock._wall(), settings.post_delay
        quiet, overdue = max(0, now + _SLACK - delay), max(0, now + _SLACK - 5 * delay)
        due = Due(now, quiet, overdue, now + _RESERVED_FOR, min(room, _TAKEN_AT_ONCE))
        return list(await self._shared.store.take_due(due))

    def _new_turn(self) -> TurnState:
        state = TurnState(keep_partial=True, timeout=self._shared.settings.turn_timeout)
        state.attempt = Attempt()
        return state

    async def _handle(self, owner: str, id: str, state: TurnState) -> None:
        try:
            with suppress(Exception):  # it has been logged, and what is still due is found again
                await self._replies.handle(owner, id, state, self._handler)
        finally:
            if self._latest.get(id) is state:
                del self._latest[id]
