"""Sends whatever has queued up while the last batch was away, and so never waits to fill one.

The database is only ever used from a batcher's own task. A caller's cancellation therefore
cannot interrupt a query, or leave a connection in an unknown state.
"""

import copy
import math
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import anyio

from actors._errors import CommitUnknown, StoreError, SupervisorClosed
from actors._runtime import Runtime, Signal
from actors.stores._durable.database import RETRY, Unreachable

T = TypeVar("T")

_RETRY_SECONDS = 10


@dataclass(slots=True)
class _Job(Generic[T]):
    item: T
    signal: Signal
    result: object = RETRY  # until there is a real one
    give_up_at: float | None = None


class Batcher(Generic[T]):
    def __init__(
        self,
        runtime: Runtime,
        execute: Callable[[list[T]], Awaitable[Sequence[object]]],
        most: int = 500,
    ) -> None:
        self._new_signal = runtime.signal
        self._execute = execute
        self._most = most
        self._queue: deque[_Job[T]] = deque()
        self._queued = runtime.signal()
        self._closing = False

    async def submit(self, item: T) -> Any:
        """Return the item's result, or raise it. If cancelled, it may still be carried out."""
        if self._closing:
            raise SupervisorClosed("the store is closed")
        job = self.post(item)
        await job.signal.wait()
        if isinstance(job.result, Exception):
            raise copy.copy(job.result)  # a copy has no context, where a driver's text could hide
        return job.result

    async def submit_all(self, items: list[T]) -> list[object]:
        """Try each item once, so that none holds up the rest. Return its result or its error."""
        jobs = [self.post(item) for item in items]
        for job in jobs:
            job.give_up_at = -math.inf
        for job in jobs:
            if job.result is RETRY:
                await job.signal.wait()
        return [job.result for job in jobs]

    def post(self, item: T) -> _Job[T]:
        job = _Job(item, self._new_signal())
        self._queue.append(job)
        self._queued.set()
        return job

    def close(self) -> None:
        """Let `run` return once the queue is empty."""
        self._closing = True
        self._queued.set()

    async def run(self) -> None:
        batch: list[_Job[T]] = []
        try:
            while self._queue or not self._closing:
                if not self._queue:
                    await self._queued.wait()
                batch = [self._queue.popleft() for _ in range(min(self._most, len(self._queue)))]
                batch = [job for job in batch if not job.signal.abandoned()]
                results = await self._attempt([job.item for job in batch]) if batch else []
                again, batch = self._deliver(batch, results), []
                self._queue.extendleft(reversed(again))
                if again and len(again) == len(results):
                    await anyio.sleep(0.002)
        finally:
            self._closing = True
            self._deliver(batch, [CommitUnknown("the store closed during the call")] * len(batch))
            self._deliver(self._queue, [SupervisorClosed("the store is closed")] * len(self._queue))

    async def _attempt(self, items: list[T]) -> Sequence[object]:
        try:
            return await self._execute(items)
        except (Unreachable, CommitUnknown) as error:
            return [error] * len(items)
        except StoreError as error:
            if len(items) == 1:
                return [error]
        except Exception as error:  # a bug must not leave every later caller waiting
            return [CommitUnknown(f"the store failed with {type(error).__name__}")] * len(items)
        # Nothing was written, and the fault may be one conversation's: find it by halving.
        half = len(items) // 2
        return [*await self._attempt(items[:half]), *await self._attempt(items[half:])]

    def _deliver(self, jobs: Sequence[_Job[T]], results: Sequence[object]) -> list[_Job[T]]:
        again = []
        for job, result in zip(jobs, results, strict=True):
            if result is RETRY:
                job.give_up_at = job.give_up_at or anyio.current_time() + _RETRY_SECONDS
                if anyio.current_time() < job.give_up_at:
                    again.append(job)
                    continue
                result = StoreError("another transaction keeps the conversation's row locked")
            job.result = result
            job.signal.set()
        return again
