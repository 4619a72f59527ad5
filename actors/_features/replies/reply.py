"""What a reader of a reply sees."""

import json
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Any, Self

from anyio.lowlevel import checkpoint

from actors._features.replies.events import Item, Place
from actors._features.replies.feed import Ending, Feed

_MOST_AT_ONCE = 256  # events, before other tasks get a turn


@dataclass(frozen=True, slots=True)
class Event:
    """What a reply yielded, as plain JSON. Pass its `id` to `follow` to go on after it."""

    id: str
    data: Any = field(repr=False)


class Reply:
    """A view of a reply, from `Supervisor.start` or `follow`. Dropping it changes nothing."""

    def __init__(self, feed: Feed, place: Place | None = None) -> None:
        self._feed = feed
        self._place = place or Place(feed.id)

    @property
    def id(self) -> str:
        """It is never reused."""
        return self._feed.id

    @property
    def conversation_id(self) -> str:
        """The conversation that it belongs to."""
        return self._feed.conversation_id

    @property
    def parent_id(self) -> str | None:
        """The id of the message that it follows, or None if it begins the conversation.

        Show the transcript up to there and the rest from the events, and nothing shows twice.
        """
        return self._feed.parent_id

    def events(self) -> AsyncIterator[Event]:
        """Each event once and in order, until the reply ends, however it ends.

        It may be cancelled or abandoned at any point. Raises `SupervisorClosed` once this worker
        begins to shut down, and `StoreError` if another worker's reply stays out of reach.
        """
        return _Events(self)

    async def wait(self) -> Ending:
        """Wait for the end. For another worker's reply, it raises as `events` does."""
        self._feed.runtime.check_current()
        await checkpoint()
        return await self._feed.ending()

    async def _items_after(self, seen: int) -> list[Item]:
        """Wait for some. There are none once the reply has ended."""
        feed = self._feed
        if feed.is_complete or len(feed.items) > seen:
            await checkpoint()
        while not (self._place.has_end or feed.is_complete):
            feed.check_not_closing()
            if len(feed.items) > seen:
                break
            await feed.wait_for_events()
        return [] if self._place.has_end else feed.items[seen : seen + _MOST_AT_ONCE]

    def __repr__(self) -> str:
        return f"<Reply {self.id} in {self.conversation_id}>"


class _Events:
    """Not a generator, since an abandoned one has to be finalised."""

    def __init__(self, reply: Reply) -> None:
        self._reply = reply
        self._seen = reply._place.seen
        self._available = 0

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        reply = self._reply
        if self._available == 0:
            reply._feed.runtime.check_current()
            self._available = len(await reply._items_after(self._seen))
        if self._available <= 0:
            raise StopAsyncIteration
        item = reply._feed.items[self._seen]
        self._seen, self._available = self._seen + 1, self._available - 1
        return Event(
            f"{reply.id}.{self._seen}", item if isinstance(item, str) else json.loads(item)
        )

    async def aclose(self) -> None:
        self._available = -1
