"""What one worker knows of one reply. All of its readers there share it."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import anyio

from actors._errors import SupervisorClosed
from actors._features.replies.events import Item
from actors._history.message import Message
from actors._runtime import Runtime, Waiter, wake

Outcome = Literal[
    "completed", "failed", "stopped", "timeout", "shutdown", "lease_lost", "unavailable"
]

# How often events are published and polled. A follower lags by up to twice this.
_TICK_SECONDS = 0.08


@dataclass(frozen=True, slots=True)
class Ending:
    """How a reply ended. `messages` are those that it stored, as in `Turn.saved`. `error` is the
    exception that ended it, and is None on any worker but the one that ran it."""

    outcome: Outcome
    messages: tuple[Message, ...]
    error: Exception | None = field(repr=False)


class Progress(NamedTuple):
    """What the store is told about a reply, apart from its events."""

    saved: list[int]  # the positions of the messages that it has stored
    outcome: Outcome | None = None  # until it ends
    failure: dict[str, Any] | None = None  # what a client may be told


class Feed(ABC):
    def __init__(self, runtime: Runtime, conversation_id: str, id: str, parent_id: str | None):
        self.runtime = runtime
        self.conversation_id, self.id, self.parent_id = conversation_id, id, parent_id
        self.items: list[Item] = []
        self.progress = Progress([])
        self.is_complete = False  # it has ended, and `items` is all there is
        self.is_closing = False  # the supervisor is
        self._sleepers: set[Waiter] = set()

    @abstractmethod
    def wait_for_events(self) -> Awaitable[None]:
        """Return when there may be more. It is called only while the feed is incomplete."""

    @abstractmethod
    async def ending(self) -> Ending: ...

    def let_readers_go(self) -> None:
        self.is_closing = True
        self.wake_readers()

    def check_not_closing(self) -> None:
        if self.is_closing:
            raise SupervisorClosed("the supervisor is shutting down; follow on another worker")

    def wake_readers(self) -> None:
        while self._sleepers:
            wake(self._sleepers.pop())

    async def until_woken(self) -> None:
        sleeper = self.runtime.waiter()
        self._sleepers.add(sleeper)
        try:
            await sleeper
        finally:
            self._sleepers.discard(sleeper)


def next_tick() -> float:
    """Every feed wakes at the same moments, so that their calls to the store make one batch."""
    return (anyio.current_time() // _TICK_SECONDS + 1) * _TICK_SECONDS + 1e-6
