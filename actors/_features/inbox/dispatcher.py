"""Finds the inboxes that are due, and runs `on_post` for each.

There are two searches: one for posts, which `post_delay` holds back, and one for timers and
retries, which are not delayed. Every worker finds the same inboxes. A *pause* is a short-lived
record that hides an inbox from a search. The first worker to store one takes the inbox, and the
pause keeps the others away until its turn has the lease. A pause also hides an inbox whose posts
are still arriving.
"""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import anyio

from actors._durations import SECOND
from actors._engine.conversations.roster import Roster
from actors._engine.records import Records
from actors._engine.settings import Handler
from actors._engine.turns.turn import Turn
from actors._errors import (
    ActorsError,
    ConversationUnavailable,
    InvalidMessage,
    MessageUnavailable,
    SupervisorClosed,
)
from actors._features.inbox.attempts import Attempt
from actors._features.inbox.posts import (
    ATTEMPTS,
    EXPIRY,
    PAUSE,
    POST,
    RELEASED,
    TIMER,
    TIMER_PAUSE,
    UNANSWERED,
)
from actors._history.log.entries import message_id
from actors._history.log.records import Record, RecordChange, Selection
from actors.stores._protocol import Condition, Due, DueSearch

_POLL_SECONDS = 0.2
# How many due records one search takes: few at first, so that a burst spreads over the workers, and
# more in a backlog, so that they share each flush to disk.
_TAKEN_AT_FIRST, _MOST_TAKEN = 50, 200
_MOST_HANDLERS = 1000
_RESERVED_FOR = 2 * SECOND
_MOST_DELAYS = 5  # a post waits at most this many times `post_delay`, even if more keep coming


class _Search(NamedTuple):
    kinds: tuple[str, ...]
    pause: str
    delay: int


class Dispatcher:
    def __init__(
        self,
        records: Records,
        roster: Roster,
        run_turn: Callable[[str, str, Attempt, Handler], Awaitable[None]],
    ) -> None:
        self._settings, self._records = roster.shared.settings, records
        self._roster, self._run_turn = roster, run_turn
        self._searches = [
            _Search((TIMER, ATTEMPTS, EXPIRY), TIMER_PAUSE, 0),
            _Search((POST, RELEASED), PAUSE, self._settings.post_delay),
        ]
        # The searches that have more to find, and how many to take next.
        self._behind: dict[_Search, int] = {}
        self._next_poll = 0.0
        # Each conversation's latest attempt, until its handler ends.
        self._latest: dict[str, Attempt] = {}
        self._is_failing = self._was_failing = False  # in this round, and in the last

    async def run(self) -> None:
        """Poll until the shutdown begins. Handlers that are running then get its grace period."""
        async with anyio.create_task_group() as tasks:
            while self._roster.accepting:
                for due in await self._take():
                    # An attempt that is past the phase "waiting" no longer wants the lease, though
                    # its reply may still be publishing.
                    if due.id not in self._latest or self._latest[due.id].phase != "waiting":
                        names = due.owner.decode(), due.id
                        self._latest[due.id] = Attempt(self._records, self._settings, *names)
                        tasks.start_soon(self._handle, *names, self._latest[due.id])
                await anyio.sleep(0 if self._behind else _POLL_SECONDS)

    async def _take(self) -> list[Due]:
        """Run the searches, and return the inboxes that this worker has taken.

        Each search also steps over the other's due records, so only a search that is behind is
        repeated ahead of the next poll.
        """
        limits, self._behind = self._behind, {}
        searches = list(limits)
        if not searches or anyio.current_time() >= self._next_poll:
            searches, self._next_poll = self._searches, anyio.current_time() + _POLL_SECONDS
        self._was_failing, self._is_failing = self._is_failing, False
        taken: list[Due] = []
        for search in searches:
            room = _MOST_HANDLERS - len(self._latest) - len(taken)
            # An overloaded worker leaves the inboxes to another.
            if room > 0 and not self._roster.admission.overload(None):
                limit = min(room, limits.get(search, _TAKEN_AT_FIRST))
                taken += await self._take_found(search, limit)
        return taken

    async def _take_found(self, search: _Search, limit: int) -> list[Due]:
        now = self._records.now()
        wanted = DueSearch(search.kinds, max(0, now - search.delay), now, search.pause, limit)
        try:
            found = await self._records.store.find_due(wanted)
        except ActorsError as error:
            self._note_failure(error)
            return []
        if len(found) == limit:
            self._behind[search] = min(max(2 * limit, _TAKEN_AT_FIRST), _MOST_TAKEN)
        taken: list[Due] = []
        async with anyio.create_task_group() as tasks:
            for oldest in {due.id: due for due in reversed(found)}.values():
                tasks.start_soon(self._pause, search, oldest, taken)
        return sorted(taken, key=lambda due: due.due_at)

    async def _pause(self, search: _Search, due: Due, taken: list[Due]) -> None:
        now, delay = self._records.now(), search.delay
        ready_at = min(due.latest + delay, due.due_at + _MOST_DELAYS * delay)
        until = now + _RESERVED_FOR if ready_at <= now else ready_at
        pause = RecordChange([Record(search.pause, expires_at=until)])
        conditions = [Condition(Selection(search.pause), most=0)]
        # A `RELEASED` record usually has no post behind it, and needs no turn.
        if POST in search.kinds:
            conditions.append(Condition(Selection(POST), least=1))
        try:
            # During the shutdown, a pause would only delay other workers.
            self._roster.if_accepting()
            edited = await self._records.edit(None, due.id, pause, *conditions)
            if edited.unmet == 1:
                forget = RecordChange(erase=[Selection(RELEASED)])
                await self._records.edit(None, due.id, forget, Condition(Selection(POST), most=0))
        except (ConversationUnavailable, SupervisorClosed):
            return
        except ActorsError as error:
            self._note_failure(error)
            return
        if edited.unmet is None and ready_at <= now:
            taken.append(due)

    def _note_failure(self, error: ActorsError) -> None:
        if not (self._is_failing or self._was_failing):
            self._settings.log.error("store_failed", error)
        self._is_failing, self._behind = True, {}

    async def _handle(self, owner: str, id: str, attempt: Attempt) -> None:
        with suppress(Exception):  # the failure is logged, and what is still due is found again
            await self._run_turn(owner, id, attempt, partial(self._answer, attempt))
        if self._latest.get(id) is attempt:
            del self._latest[id]

    def _answer(self, attempt: Attempt, turn: Turn) -> Any:
        assert self._settings.on_post is not None
        if attempt.gives_up:
            attempt.on_end = partial(self._report_given_up, turn.conversation_id, attempt)
            return self._mark_saved_posts(attempt, turn.owner, turn.conversation_id)
        return self._settings.on_post(turn)

    async def _mark_saved_posts(self, attempt: Attempt, owner: str, id: str) -> None:
        update = self._roster.shared.annotations.update
        for position in attempt.agenda.saved_positions():
            # The message is gone, or its metadata is full.
            with suppress(MessageUnavailable, InvalidMessage):
                await update(owner, id, {UNANSWERED: True}, message_id(id, position))

    def _report_given_up(self, id: str, attempt: Attempt) -> None:
        if not attempt.has_committed:
            return
        agenda, log = attempt.agenda, self._settings.log
        saved = len(agenda.saved_positions())
        if agenda.tried or saved:
            count = saved + len(attempt.saved)
            self._settings.telemetry.tell(lambda observer: observer.posts_given_up(count))
            log.loud("posts_unanswered", conversation_id=id, count=count)
        if agenda.woken:
            log.loud("timers_unanswered", conversation_id=id, count=len(agenda.woken))
