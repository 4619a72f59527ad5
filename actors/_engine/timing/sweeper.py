"""Removes expired conversations, with or without traffic."""

from collections.abc import Callable, Sequence
from logging import INFO

from anyio.abc import TaskGroup
from anyio.lowlevel import checkpoint

from actors._durations import NEVER, SECOND
from actors._engine.shared import Shared

_AT_LEAST_EVERY = 30 * SECOND  # other processes create conversations, and wall clocks jump
_DATABASE_REST = SECOND  # or a steady flow of expiries would be a steady flow of queries


class Sweeper:
    alarm_at = NEVER

    def __init__(
        self, shared: Shared, tasks: TaskGroup, on_purged: Callable[[Sequence[str]], None]
    ) -> None:
        self._shared = shared
        self._clock = shared.settings.clock
        self._tasks = tasks
        self._on_purged = on_purged
        self._running = self._due = False
        self._not_before = 0
        self.expect(self._clock._wall())  # for what expired while no process ran

    def expect(self, expiry: int) -> None:
        delay = min(expiry - self._clock._wall(), _AT_LEAST_EVERY)
        when = max(self._clock._monotonic() + delay, self._not_before)
        self._shared.deadlines.ring_by(self, when)

    async def purge_some(self) -> tuple[int, bool]:
        """Remove one chunk. Return its size, and whether more is due."""
        now, log = self._clock._wall(), self._shared.settings.log
        ids, next_expiry = await self._shared.store.purge(now)
        self._on_purged(ids)
        if log.wants(INFO):
            for id in ids:
                log.info("conversation_expired", conversation_id=id)
        if next_expiry > now:
            self.expect(next_expiry)
        return len(ids), next_expiry <= now

    async def purge(self) -> int:
        total, more = 0, True
        while more:
            count, more = await self.purge_some()
            total += count
            await checkpoint()
        return total

    def ring(self) -> None:
        self._due = True
        if not self._running:
            self._running = True
            self._tasks.start_soon(self._sweep)

    async def _sweep(self) -> None:
        try:
            while self._due:
                self._due = False
                if self._shared.settings.store._durable:
                    self._not_before = self._clock._monotonic() + _DATABASE_REST
                await self.purge()
        except Exception as error:
            self._shared.settings.log.error("sweep_failed", error)
        finally:
            self._running = False
            self._shared.deadlines.ring_by(self, self._clock._monotonic() + _AT_LEAST_EVERY)
