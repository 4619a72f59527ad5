"""What one worker knows of one reply: a `Running` if it runs the reply, or else a `Mirror`.

A reader is only an index into a feed, so it can neither slow the reply nor hold a copy of it.
"""

from abc import ABC, abstractmethod
from collections.abc import Awaitable
from dataclasses import dataclass, field
from typing import NamedTuple

import anyio
from anyio.abc import TaskGroup

from actors._engine.catalog.views import Views
from actors._engine.conversations.roster import Roster
from actors._engine.eventlog import EventLog
from actors._errors import SupervisorClosed
from actors._features.replies.events import Item
from actors._features.replies.storage import Heading, Outcome, Progress, ReplyStorage
from actors._history.message import Message
from actors._runtime import Runtime, Waiter, wake

# How often events are published and polled. A follower lags by up to twice this.
_TICK_SECONDS = 0.03


@dataclass(frozen=True, slots=True)
class Ending:
    """How a reply ended. `messages` are those that it stored, as in `Turn.saved`. `error` is the
    exception that ended it, and is None on any worker but the one that ran it."""

    outcome: Outcome
    messages: tuple[Message, ...]
    error: Exception | None = field(repr=False)


class Parts(NamedTuple):
    """The parts of the supervisor that replies use."""

    runtime: Runtime
    log: EventLog
    roster: Roster
    views: Views
    storage: ReplyStorage
    tasks: TaskGroup


class Feed(ABC):
    def __init__(self, parts: Parts, owner: str, heading: Heading) -> None:
        self.parts, self.owner, self.heading = parts, owner, heading
        self.items: list[Item] = []
        self.progress = Progress([])
        self.is_complete = False  # it has ended, and `items` is all there is
        self._sleepers: set[Waiter] = set()

    @abstractmethod
    async def ending(self, files: bool = True) -> Ending: ...

    def wait_for_events(self) -> Awaitable[None]:
        """Return when there may be more events. It is called only while the feed is incomplete."""
        return self.until_woken()

    def check_not_closing(self) -> None:
        if not self.parts.roster.accepting:
            raise SupervisorClosed("the supervisor is shutting down; follow on another worker")

    def wake_readers(self) -> None:
        while self._sleepers:
            wake(self._sleepers.pop())

    async def until_woken(self) -> None:
        sleeper = self.parts.runtime.waiter()
        self._sleepers.add(sleeper)
        try:
            await sleeper
        finally:
            self._sleepers.discard(sleeper)


def next_tick() -> float:
    """Every feed wakes at the same moments, so that their calls to the store make one batch."""
    return (anyio.current_time() // _TICK_SECONDS + 1) * _TICK_SECONDS + 1e-6
