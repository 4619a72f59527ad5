"""Where a turn's events go while `Turn.forward` runs: those that are yielded, and its own."""

import inspect
from collections import deque
from collections.abc import Awaitable, Iterable

from actors._engine.turns.recorder import Recorder
from actors._engine.turns.stream import Sink


class Outlet:
    """Sends a turn's events to its reader, in order.

    `add_result` and `defer` are synchronous, and cannot wait for a slow reader. So the reader's
    `send` is called at once, and any awaitable that it returns is queued. The queue is awaited in
    order by the next sender that can wait.
    """

    __slots__ = ("_is_draining", "_send", "_unsent", "recorder")

    def __init__(self, send: Sink[object]) -> None:
        self._send = send
        self._unsent: deque[Awaitable[None]] | None = None
        self._is_draining = False
        self.recorder: Recorder | None = None

    @property
    def is_behind(self) -> bool:
        return bool(self._unsent)

    def send(self, item: object) -> Awaitable[None] | None:
        if not self._unsent and self.recorder is None:
            return self._send(item)
        self.send_soon(item)
        return self.drain() if self._unsent else None

    def send_soon(self, item: object) -> None:
        self.send_unrecorded((item,) if self.recorder is None else self.recorder.on_event(item))

    def send_unrecorded(self, items: Iterable[object]) -> None:
        for item in items:
            if (sending := self._send(item)) is not None:
                self._unsent = self._unsent or deque()
                self._unsent.append(sending)

    async def drain(self) -> None:
        if self._is_draining:  # another of the turn's tasks is draining, and will send the rest too
            return
        self._is_draining = True
        try:
            while self._unsent:
                await self._unsent.popleft()
        finally:
            self._is_draining = False

    def close(self) -> None:
        """After a failure, drop the queued sends without a "never awaited" warning."""
        while self._unsent:
            if inspect.iscoroutine(sending := self._unsent.popleft()):
                sending.close()
