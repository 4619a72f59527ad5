"""What a reader of a reply sees."""

import json
from collections import deque
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Any, Self

from anyio.lowlevel import checkpoint

from actors._features.replies.events import Place, as_json
from actors._features.replies.feed import Ending, Feed
from actors._history.log.entries import message_id

_MOST_AT_ONCE = 256  # events, before other tasks get a turn


@dataclass(frozen=True, slots=True)
class Event:
    """What a reply yielded, as plain JSON. Pass its `id` to `follow` to go on after it."""

    id: str
    data: Any = field(repr=False)

    @staticmethod
    def to_json(data: object) -> str:
        """Anything that an answer may yield, SDK objects too, as one line of ASCII JSON.

        Raises `InvalidMessage` for what is not JSON.
        """
        return as_json(data)


class Reply:
    """A view of a reply, from `Supervisor.start` or `follow`. Dropping it changes nothing."""

    def __init__(self, feed: Feed, place: Place | None = None) -> None:
        self._feed = feed
        self._place = place or Place(feed.heading.id)

    @property
    def id(self) -> str:
        """The reply's id, which is never reused."""
        return self._feed.heading.id

    @property
    def conversation_id(self) -> str:
        """The id of the conversation that the reply belongs to."""
        return self._feed.heading.conversation_id

    @property
    def parent_id(self) -> str | None:
        """The id of the message that the reply follows, or None if it begins the conversation.

        Show the transcript up to there and the rest from the events, and nothing shows twice.
        """
        return self._feed.heading.parent_id

    @property
    def after(self) -> str | None:
        """The id of the event after which this view begins, or None if it begins at the start.

        `follow` also takes `id + ".0"` and `id + ".end"`, which are the ids of an HTTP response's
        own first and last events.
        """
        place = self._place
        return f"{self.id}.{'end' if place.has_end else place.seen}" if place.has_start else None

    @property
    def message_ids(self) -> tuple[str, ...]:
        """The ids of the messages that the reply is known to have stored. Once its events have
        ended, this is all of them."""
        saved = self._feed.progress.saved
        return tuple(message_id(self.conversation_id, position) for position in saved)

    @property
    def failure(self) -> dict[str, Any] | None:
        """What went wrong, as `ActorsError.describe` gives it, or None if nothing did.

        Read it once the reply's events have ended. It is available on any worker.
        """
        failure = self._feed.progress.failure
        return None if failure is None else dict(failure)

    def events(self) -> AsyncIterator[Event]:
        """Iterate over the events, each once and in order, until the reply ends in any way.

        It may be cancelled or abandoned at any point. Raises `SupervisorClosed` once this worker
        begins to shut down, and `StoreError` if another worker's reply stays out of reach.
        """
        return _Events(_Batches(self._feed, self._place))

    def batches(self) -> AsyncIterator[list[Event]]:
        """Like `events`, but as many at a time as are ready, to send in one write."""
        self._feed.parts.runtime.check_current()
        return _Batches(self._feed, self._place)

    async def wait(self, *, files: bool = True) -> Ending:
        """Wait for the reply to end. For another worker's reply, this raises as `events` does.

        With `files=False`, no file's bytes are read from the store for the ending's messages.
        """
        self._feed.parts.runtime.check_current()
        await checkpoint()
        return await self._feed.ending(files)

    def __repr__(self) -> str:
        return f"<Reply {self.id} in {self.conversation_id}>"


class _Batches:
    """Iterates over a feed. It is not a generator, which would need finalising if abandoned."""

    def __init__(self, feed: Feed, place: Place) -> None:
        self._feed = feed
        self._seen, self._is_closed = place.seen, place.has_end

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> list[Event]:
        feed = self._feed
        feed.parts.runtime.check_current()
        if feed.is_complete or len(feed.items) > self._seen:
            await checkpoint()
        while not (self._is_closed or feed.is_complete):
            feed.check_not_closing()
            if len(feed.items) > self._seen:
                break
            await feed.wait_for_events()
        items = feed.items[self._seen : self._seen + _MOST_AT_ONCE]
        if self._is_closed or not items:
            raise StopAsyncIteration
        id, first, self._seen = feed.heading.id, self._seen + 1, self._seen + len(items)
        return [
            Event(f"{id}.{number}", item if isinstance(item, str) else json.loads(item))
            for number, item in enumerate(items, first)
        ]

    async def aclose(self) -> None:
        self._is_closed = True


class _Events:
    def __init__(self, batches: _Batches) -> None:
        self._batches = batches
        self._ready: deque[Event] = deque()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        if not self._ready:
            self._ready += await anext(self._batches)
        return self._ready.popleft()

    async def aclose(self) -> None:
        self._ready.clear()
        await self._batches.aclose()
