"""One heap and one task serve every timer in a supervisor."""

import heapq
from collections.abc import Callable
from itertools import count

import anyio
from anyio.abc import TaskStatus

from actors._engine.clock import Clock
from actors._runtime import Signal
from actors.stores._protocol import NEVER

_BURST = 1000  # alarms to ring before other tasks get a turn


class Alarm:
    """Rings no later than it was asked to, and maybe sooner: `ring` must check the time.

    So a deadline that keeps moving away, as a busy actor's do, costs no work in the heap.
    """

    __slots__ = ("_deadlines", "ring", "when")

    def __init__(self, deadlines: "Deadlines", ring: Callable[[], None]) -> None:
        self._deadlines = deadlines
        self.ring = ring
        self.when = NEVER

    def ring_by(self, when: int) -> None:
        if when < self.when:
            self.when = when
            self._deadlines.push(self)

    def cancel(self) -> None:
        self.when = NEVER


class Deadlines:
    def __init__(self, clock: Clock, signal: Signal) -> None:
        self._clock = clock
        self._sooner = signal
        self._heap: list[tuple[int, int, Alarm]] = []
        self._order = count()

    def push(self, alarm: Alarm) -> None:
        heapq.heappush(self._heap, (alarm.when, next(self._order), alarm))
        if self._heap[0][2] is alarm:
            self._sooner.set()

    async def run(self, task_status: TaskStatus[None]) -> None:
        with self._clock._on_jump(lambda: self._ring(len(self._heap))):
            task_status.started()
            while True:
                self._ring(_BURST)
                delay = self._clock._seconds_until(self._heap[0][0]) if self._heap else None
                with anyio.move_on_after(delay):
                    await self._sooner.wait()

    def _ring(self, limit: int) -> None:
        now = self._clock._monotonic()
        for _ in range(limit):
            if not self._heap or self._heap[0][0] > now:
                return
            when, _, alarm = heapq.heappop(self._heap)
            if alarm.when == when:  # else it was moved or cancelled
                alarm.when = NEVER
                alarm.ring()
