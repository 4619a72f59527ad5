"""The engine's source of time, in nanoseconds. `actors.testing.ManualClock` replaces it."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from actors._durations import SECOND


class Clock:
    # Expiry is stored, so it needs wall time. Timeouts must not jump when that is adjusted.
    _wall: Callable[[], int] = staticmethod(time.time_ns)
    _monotonic: Callable[[], int] = staticmethod(time.monotonic_ns)

    _last_stamp = 0

    def _stamp(self) -> int:
        """The wall time, but never the same twice, so that it orders posts and clears."""
        self._last_stamp = max(self._wall(), self._last_stamp + 1)
        return self._last_stamp

    def _seconds_until(self, when: int) -> float:
        """How long to really sleep for the monotonic time `when`."""
        return max(0, when - self._monotonic()) / SECOND

    def _on_jump(self, callback: Callable[[], None]) -> AbstractContextManager[None]:
        """Within the block, call `callback` whenever time passes with no real time passing."""
        return nullcontext()
