"""All of a worker's `watch` blocks, and the one task that polls the store for them.

The store has one watcher for the whole worker, for as long as any block is open. Each poll adds
and drops the owners that have come and gone, and fetches what has been announced. A poll that fails
is simply made again. If the store no longer knows the watcher, a new one takes its place, and every
block has a gap: see `audience.py`.
"""

import copy
import math
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from itertools import count, islice

import anyio

from actors._durations import SECOND
from actors._engine.eventlog import EventLog
from actors._errors import ActorsError, SupervisorClosed
from actors._features.watch.audience import Audience
from actors._features.watch.changes import Change, Changes
from actors._leases.worker import Worker
from actors._runtime import Runtime, Waiter, wake
from actors.stores._watching import ANNOUNCEMENTS_A_POLL, Announcement, WatchPoll

LASTS = 120 * SECOND  # how long a watcher lasts unrenewed, so a shorter outage leaves no gap
_RENEWAL_SECONDS = 10
_POLL_SECONDS = 0.25
_SHORTEST_PAUSE = 0.02  # so that blocks which come and go all the time share their polls
_OWNERS_A_POLL = 2000
_LAST_POLL_SECONDS = 1


@dataclass(slots=True)
class _Watcher:
    """What this worker knows of its registration in the store."""

    id: str
    sent: int = 0
    confirmed: int = 0
    renew_at: float = -math.inf
    seen: Sequence[str] = ()

    def next_poll(self, lasts: int | None) -> WatchPoll:
        self.sent += 1
        return WatchPoll(self.id, self.sent, self.confirmed, lasts, seen=self.seen)


class Watches:
    def __init__(
        self, worker: Worker, runtime: Runtime, log: EventLog, purge_soon: Callable[[], None]
    ) -> None:
        self._worker, self._runtime, self._log, self._purge_soon = worker, runtime, log, purge_soon
        self._audiences: dict[bytes, Audience] = {}
        self._uncovered: set[Audience] = set()
        self._unsent: dict[bytes, None] = {}  # owners to add or drop. A set that keeps order.
        self._watcher: _Watcher | None = None
        self._serials = count()
        self._pause: Waiter | None = None
        self._is_failing = self._is_closed = False
        self._has_ended = anyio.Event()

    @asynccontextmanager
    async def watch(self, owner: str) -> AsyncIterator[AsyncIterator[Change]]:
        key, changes = owner.encode(), Changes(self._runtime)
        if key not in self._audiences:
            self._audiences[key] = Audience()
            self._uncovered.add(self._audiences[key])
            self._send_soon(key)
        audience = self._audiences[key]
        try:
            await self._enter(audience, changes)
            yield changes
        finally:
            changes.close()
            audience.inside.discard(changes)
            audience.entering.pop(changes, None)
            if not (audience.inside or audience.entering) and self._audiences.get(key) is audience:
                del self._audiences[key]
                self._uncovered.discard(audience)
                self._send_soon(key)

    async def _enter(self, audience: Audience, changes: Changes) -> None:
        if self._is_closed:
            raise SupervisorClosed("the supervisor is shutting down")
        if audience.is_covered:
            audience.inside.add(changes)
            return
        waiter = audience.entering[changes] = self._runtime.waiter()
        if refusal := await waiter:
            raise copy.copy(refusal)

    def _send_soon(self, owner: bytes) -> None:
        self._unsent[owner] = None
        wake(self._pause)

    def close(self) -> None:
        """The shutdown has begun. Every block's loop ends."""
        self._is_closed = True
        for audience in self._audiences.values():
            audience.answer_those_entering(SupervisorClosed("the supervisor is shutting down"))
            for changes in audience.inside:
                changes.close()
        self._audiences.clear()
        wake(self._pause)

    async def see_out(self) -> None:
        """Give the task a moment to remove the watcher, or writers would go on announcing to it."""
        self.close()
        if self._watcher is not None:
            with anyio.move_on_after(_LAST_POLL_SECONDS, shield=True):
                await self._has_ended.wait()

    # The task.

    async def run(self) -> None:
        while self._watcher or not self._is_closed:
            if self._audiences:
                has_more = await self._try_to_poll()
                await self._rest(has_more)
            elif self._watcher is not None:
                with suppress(ActorsError):  # if this fails, the watcher lapses by itself
                    await self._worker.store.poll_watches(self._watcher.next_poll(lasts=0))
                self._watcher = None
            else:
                self._unsent.clear()
                self._pause = self._runtime.waiter()
                await self._pause
        self._has_ended.set()

    async def _rest(self, has_more: bool) -> None:
        await anyio.sleep(_POLL_SECONDS if self._is_failing else _SHORTEST_PAUSE)
        is_awaited = any(audience.entering for audience in self._uncovered)
        if not (has_more or is_awaited or self._unsent or self._is_closed):
            self._pause = self._runtime.waiter()
            with anyio.move_on_after(_POLL_SECONDS - _SHORTEST_PAUSE):
                await self._pause

    async def _try_to_poll(self) -> bool:
        """Return whether more has been announced."""
        owners = list(islice(self._unsent, _OWNERS_A_POLL))
        for owner in owners:
            del self._unsent[owner]
        try:
            has_more = await self._poll(owners)
        except ActorsError as error:
            self._unsent.update(dict.fromkeys(owners))
            for audience in self._uncovered:
                audience.answer_those_entering(error)
            if not self._is_failing:
                self._log.error("store_failed", error)
            self._is_failing = True
            return False
        self._is_failing = False
        return has_more

    async def _poll(self, owners: list[bytes]) -> bool:
        if self._watcher is None:
            self._watcher = _Watcher(f"{self._worker.id}.{next(self._serials)}")
        watcher, began = self._watcher, self._runtime.now()
        adding = {owner: self._audiences[owner] for owner in owners if owner in self._audiences}
        added = [audience for audience in self._uncovered if audience.awaits_writers()]
        writes = bool(owners) or began >= watcher.renew_at
        poll = watcher.next_poll(LASTS if writes else None)._replace(
            add=list(adding),
            drop=[owner for owner in owners if owner not in adding],
            wants_writers=bool(added),
            now=self._worker.now(),
        )
        polled = await self._worker.store.poll_watches(poll)
        if not polled.is_known:
            self._start_over()
            return False

        if writes:
            watcher.confirmed, watcher.renew_at = poll.number, began + _RENEWAL_SECONDS
        watcher.seen = [each.id for each in polled.announcements]
        self._deliver(polled.announcements)
        now = self._runtime.now()
        for audience in adding.values():
            audience.was_added(now)
        for audience in added:
            audience.note_writers(polled.writers, now)
            if audience.is_covered:
                self._uncovered.discard(audience)
        if polled.needs_purge:
            self._purge_soon()
        return len(polled.announcements) == ANNOUNCEMENTS_A_POLL

    def _deliver(self, announcements: Sequence[Announcement]) -> None:
        by_owner = defaultdict[bytes, list[str | None]](list)
        for each in announcements:
            by_owner[each.owner].append(each.conversation_id)
        for owner in by_owner.keys() & self._audiences.keys():
            for changes in self._audiences[owner].inside:
                changes.put(by_owner[owner])

    def _start_over(self) -> None:
        self._watcher = None
        self._unsent = dict.fromkeys(self._audiences)
        self._uncovered = set(self._audiences.values())
        for audience in self._uncovered:
            audience.start_over()
