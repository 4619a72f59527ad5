"""The memory store."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from actors._durations import NEVER
from actors.stores._memory.backend import Memory
from actors.stores._protocol import Backend, Store


class MemoryStore(Store):
    """Keeps conversations for as long as this object lives. The default store.

    Supervisors on one event loop may share it. Separate worker processes cannot.
    """

    _durable = False
    _lease = NEVER  # a worker cannot die without taking this store with it

    def __init__(self) -> None:
        self._backend = Memory()

    @asynccontextmanager
    async def _open(
        self, worker: str, on_news: Callable[[], None], on_error: object = None
    ) -> AsyncIterator[Backend]:
        self._backend.arrive(worker, on_news)
        try:
            yield self._backend
        finally:
            await self._backend.heartbeat(worker, 0)
