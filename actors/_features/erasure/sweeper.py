"""Removes expired conversations, with or without traffic, and finishes interrupted erasures."""

from collections.abc import Callable, Sequence
from functools import partial
from logging import INFO

import anyio
from anyio.abc import TaskGroup
from anyio.lowlevel import checkpoint

from actors._durations import NEVER, SECOND
from actors._engine.settings import Settings
from actors._engine.timing.deadlines import Deadlines
from actors.stores._protocol import Backend, despite_locks

OnRemoved = Callable[[Sequence[str]], None]

_AT_LEAST_EVERY = 30 * SECOND  # other processes create conversations, and wall clocks jump
# The least time between sweeps, so that a steady flow of expiries is not a steady flow of queries.
_DATABASE_PAUSE = SECOND


class Sweeper:
    alarm_at = NEVER

    def __init__(
        self,
        store: Backend,
        settings: Settings,
        deadlines: Deadlines,
        tasks: TaskGroup,
        on_purged: OnRemoved,
    ) -> None:
        self._store, self._settings, self._deadlines = store, settings, deadlines
        self._clock = settings.clock
        self._on_purged = on_purged
        self._due, self._awaits_erasure = anyio.Event(), False
        self._not_before = 0
        self.expect(self._clock._wall())  # for what expired while no process ran
        tasks.start_soon(self._sweep_when_due)

    def expect(self, expiry: int) -> None:
        delay = min(expiry - self._clock._wall(), _AT_LEAST_EVERY)
        when = max(self._clock._monotonic() + delay, self._not_before)
        self._deadlines.set_alarm(self, when)

    async def purge(self) -> int:
        total, more = 0, True
        while more:
            count, more = await self._purge_slice()
            total += count
            await checkpoint()
        return total

    async def erase(self, owner: bytes | None, on_erased: OnRemoved) -> None:
        """Erase what `delete_all` has left, of that owner or of any."""
        while await self._erase_slice(owner, on_erased):
            await checkpoint()

    async def make_room(self) -> bool:
        """Remove a slice of what no longer counts against a cap. Return whether there is more."""
        _, more = await self._purge_slice()
        return more or (self._awaits_erasure and await self._erase_slice(None, self._on_purged))

    async def _purge_slice(self) -> tuple[int, bool]:
        """Remove one slice of expired conversations. Return how many, and whether more are due."""
        now = self._clock._wall()
        ids, next_expiry, self._awaits_erasure = await self._store.purge(now)
        self._on_purged(ids)
        self._log("conversation_expired", ids)
        if next_expiry > now:
            self.expect(next_expiry)
        return len(ids), next_expiry <= now

    async def _erase_slice(self, owner: bytes | None, on_erased: OnRemoved) -> bool:
        ids, more = await despite_locks(partial(self._store.erase, owner))
        on_erased(ids)
        self._log("conversation_deleted", ids)
        return more

    def _log(self, event: str, ids: Sequence[str]) -> None:
        log = self._settings.log
        for id in ids if log.wants(INFO) else ():
            log.info(event, conversation_id=id)

    def on_alarm(self) -> None:
        self._due.set()

    async def _sweep_when_due(self) -> None:
        while True:
            await self._due.wait()
            self._due = anyio.Event()
            if self._settings.store._durable:
                self._not_before = self._clock._monotonic() + _DATABASE_PAUSE
            try:
                await self.purge()
                if self._awaits_erasure:
                    await self.erase(None, self._on_purged)
            except Exception as error:
                self._settings.log.error("sweep_failed", error)
            self._deadlines.set_alarm(self, self._clock._monotonic() + _AT_LEAST_EVERY)
