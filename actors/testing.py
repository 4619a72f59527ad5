"""Helpers for testing code that uses a `Supervisor`."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import anyio.from_thread
import anyio.lowlevel

from actors._durations import SECOND, Duration, nanoseconds
from actors._engine.timing.clock import Clock

__all__ = ["ManualClock"]


class ManualClock(Clock):
    """A clock that starts at the present and moves only when told. Pass it as `clock=`.

    It drives expiry, turn timeouts and the retirement of actors. Leases and the shutdown's grace
    stay on real time.
    """

    def __init__(self) -> None:
        self._now = time.time_ns() // SECOND * SECOND
        self._monotonic, self._offset = lambda: self._now, 0
        self._watchers: list[Callable[[], None]] = []

    def advance(self, duration: Duration) -> None:
        """Move forward, from any thread. Turns that this puts past a deadline are revoked before
        it returns. Raises `ValueError` for a negative duration."""
        self._now += nanoseconds("duration", duration, zero=True)
        for watcher in list(self._watchers):
            watcher()

    def _follow(self, store_time: int, staleness: int) -> None:
        """Ignore the store's time, since this clock moves only when told."""

    def _seconds_until(self, when: int) -> float:
        return 0 if when <= self._now else float("inf")

    @contextmanager
    def _on_jump(self, callback: Callable[[], None]) -> Iterator[None]:
        thread, token = threading.get_ident(), anyio.lowlevel.current_token()

        def watcher() -> None:
            if threading.get_ident() == thread:
                callback()
            else:  # Starlette's TestClient runs the application in a thread of its own
                anyio.from_thread.run_sync(callback, token=token)

        self._watchers.append(watcher)
        try:
            yield
        finally:
            self._watchers.remove(watcher)
