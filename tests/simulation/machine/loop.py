"""An asyncio loop whose clock jumps to the next timer, and that can freeze a process.

All the simulated processes share it. A context variable says whose each callback is, so a frozen
process stops wherever it happens to be, timers and all, as it would after SIGSTOP.
"""

import asyncio
import contextvars
from heapq import heappop

SECOND = 10**9
_EPOCH = 1_800_000_000 * SECOND
_A_PASS = 1000  # nanoseconds, so that a task that spins until some time does get there

PROCESS = contextvars.ContextVar("process", default=None)


class Loop(asyncio.BaseEventLoop):
    def __init__(self):
        super().__init__()
        self._now = 0
        self._frozen = {}  # for each frozen process, the callbacks that it has missed

    def time(self):
        return self._now / SECOND

    def time_ns(self):
        """The wall clock. No two readings are alike, so calls have one order in every process."""
        self._now += 1
        return _EPOCH + self._now

    def freeze(self, process):
        self._frozen.setdefault(process, [])

    def thaw(self, process):
        self._ready.extend(self._frozen.pop(process, ()))

    def _run_once(self):
        ready, timers, frozen = self._ready, self._scheduled, self._frozen
        self._now += _A_PASS
        if not ready:
            while timers[0]._cancelled:
                heappop(timers)
            self._now = max(self._now, int(timers[0]._when * SECOND) + 1)
        now = self._now / SECOND
        while timers and timers[0]._when <= now:
            ready.append(heappop(timers))
        for _ in range(len(ready)):
            callback = ready.popleft()
            if callback._cancelled:
                continue
            if frozen and (process := callback._context.get(PROCESS)) in frozen:
                frozen[process].append(callback)
            else:
                callback._run()

    def _write_to_self(self):
        """There is no selector to wake."""
