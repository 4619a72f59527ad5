"""The engine's source of time, in nanoseconds. `actors.testing.ManualClock` replaces it."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

from actors._durations import SECOND


class Clock:
    # Expiry is stored, so it needs wall time. Timeouts must not jump when that is adjusted.
    _monotonic: Callable[[], int] = staticmethod(time.monotonic_ns)
    _offset: int | None = None  # the database's clock minus the monotonic one

    def _wall(self) -> int:
        return time.time_ns() if self._offset is None else self._monotonic() + self._offset

    def _follow(self, store_time: int, staleness: int) -> None:
        """Keep to the database's clock from now on, so that this machine's cannot erase anything.

        The database's time now lies between `store_time` and `store_time + staleness`. If this
        clock is outside that range, it is set to `store_time`.
        """
        if self._offset is None:
            self._offset = self._wall() - self._monotonic()
        if not 0 <= self._wall() - store_time <= staleness:
            self._offset = store_time - self._monotonic()

    def _seconds_until(self, when: int) -> float:
        """The real seconds to sleep until the monotonic time `when`."""
        return max(0, when - self._monotonic()) / SECOND

    def _on_jump(self, callback: Callable[[], None]) -> AbstractContextManager[None]:
        """Within the block, call `callback` whenever the clock jumps, as a `ManualClock` does."""
        return nullcontext()
