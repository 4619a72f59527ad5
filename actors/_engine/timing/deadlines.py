"""One heap and one task serve every alarm in a supervisor."""

import heapq
from typing import Protocol

import anyio
from anyio.abc import TaskStatus

from actors._durations import NEVER
from actors._engine.timing.clock import Clock
from actors._runtime import Runtime, Waiter, wake

_BURST = 1000  # alarms to fire before other tasks get a turn


class Sleeper(Protocol):
    alarm_at: int  # in monotonic time, or NEVER. Only `Deadlines` sets it.

    def on_alarm(self) -> None:
        """Called by the requested time, and perhaps sooner, so the sleeper must check the time.

        A deadline that keeps moving away, as a busy actor's do, then costs no work in the heap.
        """


class Deadlines:
    def __init__(self, clock: Clock, runtime: Runtime) -> None:
        self._clock = clock
        self._runtime = runtime
        self._sooner: Waiter | None = None
        self._heap: list[tuple[int, int]] = []  # only numbers, which the collector need not walk
        self._sleepers: dict[int, Sleeper] = {}
        self._serial = 0
        self._serials: dict[Sleeper, int] = {}

    def set_alarm(self, sleeper: Sleeper, when: int) -> None:
        if when < sleeper.alarm_at:
            self.cancel(sleeper)
            self._serial += 1
            sleeper.alarm_at = when
            self._sleepers[self._serial], self._serials[sleeper] = sleeper, self._serial
            heapq.heappush(self._heap, (when, self._serial))
            if self._heap[0][1] == self._serial:
                wake(self._sooner)

    def cancel(self, sleeper: Sleeper) -> None:
        if sleeper.alarm_at != NEVER:
            sleeper.alarm_at = NEVER
            del self._sleepers[self._serials.pop(sleeper)]

    async def run(self, task_status: TaskStatus[None]) -> None:
        with self._clock._on_jump(lambda: self._fire(len(self._heap))):
            task_status.started()
            while True:
                self._fire(_BURST)
                delay = self._clock._seconds_until(self._heap[0][0]) if self._heap else None
                self._sooner = self._runtime.waiter()
                with anyio.move_on_after(delay):
                    await self._sooner

    def _fire(self, limit: int) -> None:
        now = self._clock._monotonic()
        for _ in range(limit):
            if not self._heap or self._heap[0][0] > now:
                return
            _, serial = heapq.heappop(self._heap)
            if sleeper := self._sleepers.get(serial):  # absent if the alarm was moved or cancelled
                self.cancel(sleeper)
                sleeper.on_alarm()
