"""Removes expired conversations, with or without traffic."""

from collections.abc import Callable, Coroutine
from logging import INFO
from typing import Any

from anyio.lowlevel import checkpoint

from actors._durations import SECOND
from actors._engine.actor import Shared
from actors._engine.deadlines import Alarm

_AT_LEAST_EVERY = 30 * SECOND  # other processes create conversations, and wall clocks jump
_DATABASE_REST = SECOND  # or a steady flow of expiries would be a steady flow of queries


class Sweeper:
    def __init__(
        self, shared: Shared, spawn: Callable[[Callable[[], Coroutine[Any, Any, None]]], None]
    ) -> None:
        self._shared = shared
        self._clock = shared.settings.clock
        self._spawn = spawn
        self._alarm = Alarm(shared.deadlines, self._ring)
        self._running = self._due = False
        self._not_before = 0
        self.expect(self._clock._wall())  # for what expired while no process ran

    def expect(self, expiry: int) -> None:
        delay = min(expiry - self._clock._wall(), _AT_LEAST_EVERY)
        self._alarm.ring_by(max(self._clock._monotonic() + delay, self._not_before))

    async def purge_some(self) -> tuple[int, bool]:
        """Remove one chunk. Return its size, and whether more is due."""
        now, log = self._clock._wall(), self._shared.settings.log
        ids, next_expiry = await self._shared.store.purge(now)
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

    def _ring(self) -> None:
        self._due = True
        if not self._running:
            self._running = True
            self._spawn(self._sweep)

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
            self._alarm.ring_by(self._clock._monotonic() + _AT_LEAST_EVERY)
