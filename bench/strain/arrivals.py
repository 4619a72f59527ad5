"""Callers who arrive on a fixed schedule, whether or not those before them have been answered.

A loop that waits for each answer slows down with the engine, and so hides the queue that real
callers would meet. Here each call is timed from when it was due. The callers share the worker's
process, so they are kept cheap: a plain task each, and one timer for all of them.
"""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Callable, Coroutine, Sequence
from typing import Any

_TICK = 0.002
_WIND_UP_SECONDS = 5

# It is given the time at which it was due, and is cancelled if its caller gives up.
Call = Callable[[float], Coroutine[Any, Any, None]]


class Arrivals:
    def __init__(self, call: Call, patience: float) -> None:
        self.most_waiting = 0
        self._call, self._patience = call, patience
        self._due = self._closes = time.perf_counter()
        self._waiting: OrderedDict[asyncio.Task[None], float] = OrderedDict()  # oldest first
        self._leaving: set[asyncio.Task[None]] = set()
        self._error: BaseException | None = None

    async def offer(
        self, rate: float, seconds: float, until: Callable[[], bool] = lambda: False
    ) -> None:
        """Make `rate` calls a second, from where the schedule has got to since it was made."""
        closes = self._closes = self._closes + seconds
        while self._due < closes and not until():
            await asyncio.sleep(max(_TICK, self._due - time.perf_counter()))
            now = time.perf_counter()
            while self._due <= now and self._due < closes:
                task = asyncio.create_task(self._call(self._due))
                task.add_done_callback(self._ended)
                self._waiting[task] = self._due
                self._due += 1 / rate
            self.most_waiting = max(self.most_waiting, len(self._waiting))
            await asyncio.sleep(0)  # a task that is cancelled before it begins could not say so
            self._give_up(now - self._patience)

    def longest_wait(self) -> float:
        """How long the oldest caller who is still waiting has done so."""
        for due in self._waiting.values():
            return time.perf_counter() - due
        return 0

    async def finish(self) -> None:
        """Wait until every caller has been answered or has given up."""
        while self._waiting:
            await asyncio.sleep(10 * _TICK)
            self._give_up(time.perf_counter() - self._patience)
        if self._leaving:
            await asyncio.wait(self._leaving, timeout=_WIND_UP_SECONDS)
        if self._error:
            raise self._error

    def _give_up(self, due_by: float) -> None:
        while self._waiting and next(iter(self._waiting.values())) < due_by:
            task, _ = self._waiting.popitem(last=False)
            self._leaving.add(task)
            task.cancel()

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._waiting.pop(task, None)
        self._leaving.discard(task)
        if not task.cancelled():
            self._error = self._error or task.exception()


def percentile(values: Sequence[float], percent: float) -> float:
    """One of the values, never a blend: of fewer than a hundred, the 99th is the worst."""
    return sorted(values)[min(len(values) - 1, int(len(values) * percent / 100))]
