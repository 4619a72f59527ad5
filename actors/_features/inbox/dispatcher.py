"""Finds the inboxes that are due, and runs `on_post` for each.

Every worker finds the same ones. The first to put a pause on an inbox has it, and that keeps the
others away until its turn has the lease. A pause also sets aside an inbox that is not yet quiet.
"""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

import anyio

from actors._durations import SECOND
from actors._engine.conversations.roster import Roster
from actors._engine.records import Records
from actors._engine.settings import Handler, Settings
from actors._engine.turns.turn import Turn
from actors._errors import ActorsError, ConversationUnavailable, SupervisorClosed
from actors._features.inbox.attempts import Attempt
from actors._features.inbox.posts import ATTEMPTS, PAUSE, POST
from actors._history.log.records import Record, RecordChange, Selection
from actors.stores._protocol import Condition, Due, DueSearch

_KINDS = POST, ATTEMPTS
_POLL_SECONDS = 0.2
_TAKEN_AT_ONCE = 50  # few, so that a backlog spreads over the workers
_MOST_HANDLERS = 1000
_RESERVED_FOR = 2 * SECOND
_MOST_DELAYS = 5  # that a post waits, if its inbox is never quiet


class Dispatcher:
    def __init__(
        self,
        settings: Settings,
        records: Records,
        roster: Roster,
        run_turn: Callable[[str, str, Attempt, Handler], Awaitable[None]],
    ) -> None:
        self._settings, self._records = settings, records
        self._roster, self._run_turn = roster, run_turn
        self._latest: dict[str, Attempt] = {}  # each conversation's, until its handler has ended
        self._has_more = self._is_failing = False

    async def run(self) -> None:
        """Until the shutdown begins. Handlers that are running then get its grace."""
        async with anyio.create_task_group() as tasks:
            while self._roster.accepting:
                for due in await self._take():
                    # An attempt that is past the phase "waiting" no longer wants the lease, though
                    # its reply may still be publishing.
                    if due.id not in self._latest or self._latest[due.id].phase != "waiting":
                        names = due.owner.decode(), due.id
                        self._latest[due.id] = Attempt(self._records, self._settings, *names)
                        tasks.start_soon(self._handle, *names, self._latest[due.id])
                await anyio.sleep(0 if self._has_more else _POLL_SECONDS)

    async def _take(self) -> list[Due]:
        limit, self._has_more = min(_MOST_HANDLERS - len(self._latest), _TAKEN_AT_ONCE), False
        if limit <= 0 or self._roster.overload(None):  # posts can wait, or go to another worker
            return []
        now = self._records.now()
        before = max(0, now - self._settings.post_delay)
        try:
            found = await self._records.store.find_due(DueSearch(_KINDS, before, now, PAUSE, limit))
        except ActorsError as error:
            self._note_failure(error)
            return []
        taken: list[Due] = []
        self._has_more, self._is_failing = len(found) == limit, self._is_failing and bool(found)
        async with anyio.create_task_group() as tasks:
            for oldest in {due.id: due for due in reversed(found)}.values():
                tasks.start_soon(self._pause, oldest, taken)
        return sorted(taken, key=lambda due: due.due_at)

    async def _pause(self, due: Due, taken: list[Due]) -> None:
        now, delay = self._records.now(), self._settings.post_delay
        ready_at = min(due.latest + delay, due.due_at + _MOST_DELAYS * delay)
        pause = Record(PAUSE, expires_at=now + _RESERVED_FOR if ready_at <= now else ready_at)
        is_first = Condition(Selection(PAUSE), most=0)
        try:
            self._roster.if_accepting()  # or the pause would only keep other workers waiting
            edited = await self._records.edit(None, due.id, RecordChange([pause]), is_first)
        except (ConversationUnavailable, SupervisorClosed):
            return
        except ActorsError as error:
            self._note_failure(error)
            return
        self._is_failing = False
        if edited.unmet is None and ready_at <= now:
            taken.append(due)

    def _note_failure(self, error: ActorsError) -> None:
        if not self._is_failing:
            self._settings.log.error("store_failed", error)
        self._is_failing, self._has_more = True, False

    async def _handle(self, owner: str, id: str, attempt: Attempt) -> None:
        with suppress(Exception):  # it has been logged, and what is still due is found again
            await self._run_turn(owner, id, attempt, partial(self._answer, attempt))
        if self._latest.get(id) is attempt:
            del self._latest[id]

    def _answer(self, attempt: Attempt, turn: Turn) -> Any:
        assert self._settings.on_post is not None
        return self._give_up(attempt, turn) if attempt.gives_up else self._settings.on_post(turn)

    async def _give_up(self, attempt: Attempt, turn: Turn) -> None:
        id, count = turn.conversation_id, len(attempt.draft.added)
        self._settings.log.loud("posts_unanswered", conversation_id=id, count=count)
