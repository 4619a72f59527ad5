"""Sends whatever has queued up while the last batch was away, and so never waits to fill one.

The database is only ever used from a batcher's own task. A caller's cancellation therefore
cannot interrupt a query, or leave a connection in an unknown state.
"""

import copy
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Generic, TypeVar

from actors._errors import CommitUnknown, StoreError, SupervisorClosed
from actors._runtime import Runtime, Waiter, wake
from actors.stores._protocol import Unreachable

T = TypeVar("T")

_LEAST_TO_SPLIT = 64
_MOST_BYTES = 4 * 2**20  # an item that is larger goes alone


class Batcher(Generic[T]):
    def __init__(
        self,
        runtime: Runtime,
        execute: Callable[[list[T]], Awaitable[Sequence[object]]],
        most: int = 500,
        in_halves: bool = False,
    ) -> None:
        self._runtime = runtime
        self._execute = execute
        self._most = most
        self._in_halves = in_halves
        self._queue: deque[tuple[T, int, Waiter]] = deque()
        self._idle: Waiter | None = None
        self._closing = False

    async def submit(self, item: T, size: int = 0) -> Any:
        """Return the item's result, or raise it. If cancelled, it may still be carried out."""
        if self._closing:
            raise SupervisorClosed("the store is closed")
        waiter = self._runtime.waiter()
        self._queue.append((item, size, waiter))
        wake(self._idle)
        result = await waiter
        if isinstance(result, Exception):
            raise copy.copy(result)  # a copy has no context, where a driver's text could hide
        return result

    def close(self) -> None:
        """Let `run` return once the queue is empty."""
        self._closing = True
        wake(self._idle)

    async def run(self) -> None:
        waiters: list[Waiter] = []
        try:
            while self._queue or not self._closing:
                items, waiters = self._next_batch()
                if items:
                    for waiter, result in zip(waiters, await self._attempt(items), strict=True):
                        wake(waiter, result)
                    items, waiters = [], []  # or an idle lane would pin its last batch
                elif not self._closing:
                    self._idle = self._runtime.waiter()
                    await self._idle
        finally:
            self._closing = True
            for waiter in waiters:
                wake(waiter, CommitUnknown("the store closed during the call"))
            for _, _, waiter in self._queue:
                wake(waiter, SupervisorClosed("the store is closed"))

    def _next_batch(self) -> tuple[list[T], list[Waiter]]:
        items: list[T] = []
        waiters, total, most = [], 0, self._most
        if self._in_halves:
            # So that the loop deals with one half's results while the server works on the other.
            # Otherwise everyone falls into step, and the two take turns to idle.
            most = min(most, max(_LEAST_TO_SPLIT, (len(self._queue) + 1) // 2))
        while self._queue and len(items) < most:
            item, size, waiter = self._queue[0]
            if items and total + size > _MOST_BYTES:
                break
            self._queue.popleft()
            if not waiter.cancelled():
                items.append(item)
                waiters.append(waiter)
                total += size
        return items, waiters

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
