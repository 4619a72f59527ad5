"""What one `watch` block reads: the changes that it has yet to take, merged."""

from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from anyio.lowlevel import checkpoint

from actors._runtime import Runtime, Waiter, wake

MOST_UNREAD = 10_000


@dataclass(frozen=True, slots=True)
class Change:
    """A conversation has been changed, created or removed, so read it again.

    `conversation_id` is None if any of the owner's conversations may have changed, because there
    were too many changes to track or some may have been missed.
    """

    conversation_id: str | None


class Changes:
    """The iterator of a `watch` block. It is not a generator, so a cancelled read loses nothing."""

    __slots__ = ("_is_closed", "_runtime", "_sleepers", "_unread")

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._unread = OrderedDict[str | None, None]()
        self._sleepers: list[Waiter] = []
        self._is_closed = False

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Change:
        self._runtime.check_current()
        await checkpoint()
        while not (self._unread or self._is_closed):
            sleeper = self._runtime.waiter()
            self._sleepers.append(sleeper)
            try:
                await sleeper
            finally:
                self._sleepers.remove(sleeper)
        if self._is_closed:
            raise StopAsyncIteration
        id, _ = self._unread.popitem(last=False)
        return Change(id)

    def put(self, ids: Iterable[str | None]) -> None:
        self._unread.update(dict.fromkeys(ids))
        if len(self._unread) > MOST_UNREAD:
            self._unread = OrderedDict.fromkeys([None])
        self._wake()

    def close(self) -> None:
        self._is_closed = True
        self._unread.clear()
        self._wake()

    def _wake(self) -> None:
        for sleeper in self._sleepers:
            wake(sleeper)
