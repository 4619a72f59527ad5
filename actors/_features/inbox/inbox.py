"""Posting, setting timers, receiving, and what `clear` leaves of an inbox."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Literal
from weakref import WeakValueDictionary

import anyio
from anyio.abc import TaskGroup
from anyio.lowlevel import cancel_shielded_checkpoint, checkpoint_if_cancelled

from actors._durations import Duration
from actors._engine.conversations.mailbox import KeptByClear, Request
from actors._engine.records import Records
from actors._engine.settings import Settings
from actors._engine.turns.state import TurnState
from actors._errors import ConversationBusy, InvalidMessage
from actors._features.inbox import timers
from actors._features.inbox.attempts import Attempt
from actors._features.inbox.cutoff import Cutoff, Wait
from actors._features.inbox.posts import (
    EXPIRY,
    HELD,
    POST,
    POST_KEY,
    RELEASED,
    TIMER,
    WOKEN,
    posts_in,
)
from actors._history.log.posts import MOST_POSTED_BYTES, MOST_POSTS, Post, packed
from actors._history.log.records import NEXT, Record, RecordChange, Selection
from actors._history.log.state import Change
from actors._history.log.timers import Timer
from actors._history.message import Message
from actors.stores._protocol import Condition


class Inbox:
    def __init__(self, records: Records, settings: Settings, tasks: TaskGroup) -> None:
        self._records, self._settings, self._tasks = records, settings, tasks
        # Each conversation's latest cutoff, for as long as the request that called `clear` exists.
        self._cutoffs = WeakValueDictionary[tuple[str, str], Cutoff]()
        # The posts that are being stored. Each event is set when its post is done.
        self._posting: dict[anyio.Event, tuple[str, str]] = {}

    async def post(self, owner: str, id: str, messages: Sequence[Message], key: str | None) -> bool:
        """Store a post. Nothing suspends before it is on its way, so calls keep their order."""
        body = packed(messages)
        if not messages:
            raise InvalidMessage("a post needs at least one message")
        if len(body) > MOST_POSTED_BYTES:
            raise InvalidMessage("a post is larger than 64 MiB")
        async with self._in_order(owner, id):
            return await self._store(owner, id, body, key)

    async def wake(self, owner: str, id: str, after: Duration | None, key: str) -> None:
        timer = timers.setting(key, after, self._records.now())
        async with self._in_order(owner, id):
            await timers.store(self._records, owner, id, timer)
        await cancel_shielded_checkpoint()

    def wake_with_commit(self, turn: TurnState, after: Duration | None, key: str) -> None:
        timer = timers.setting(key, after, self._records.now())
        timers.add_to_draft(turn, timer, is_handler=isinstance(turn, Attempt))

    @asynccontextmanager
    async def _in_order(self, owner: str, id: str) -> AsyncIterator[None]:
        """An earlier clear will spare what the block stores, and a later one will erase it."""
        await checkpoint_if_cancelled()
        self._posting[is_over := anyio.Event()] = owner, id
        try:
            if cutoff := self._cutoffs.get((owner, id)):
                await cutoff.number()
            yield
        finally:
            del self._posting[is_over]
            is_over.set()

    async def _store(self, owner: str, id: str, body: bytes, key: str | None) -> bool:
        put = [Record(POST, "", NEXT, body, due_at=self._records.now())]
        is_new = Condition(Selection(POST_KEY, key or ""), most=0)
        has_place = Condition(Selection(POST), most=MOST_POSTS - 1)
        has_room = Condition(Selection(POST), most_bytes=MOST_POSTED_BYTES - len(body))
        conditions = is_new, has_place, has_room
        edited = await self._records.edit(
            owner,
            id,
            RecordChange([*put, Record(POST_KEY, key, NEXT)] if key else put),
            *conditions,
            is_durable=True,
            is_activity=True,
            idle_timeout=self._settings.retention.idle_timeout,
        )
        # The memory store never suspends, so a loop would starve other tasks.
        await cancel_shielded_checkpoint()
        unmet = None if edited.unmet is None else conditions[edited.unmet]
        outcome: Literal["posted", "repeated", "full"]
        outcome = "posted" if unmet is None else "repeated" if unmet is is_new else "full"
        self._settings.telemetry.tell(lambda observer: observer.posted(outcome))
        if unmet is has_place:
            raise ConversationBusy(setting="the inbox's limit on posts", limit=MOST_POSTS)
        if unmet is has_room:
            raise ConversationBusy(setting="the inbox's limit on bytes", limit=MOST_POSTED_BYTES)
        return unmet is None

    async def waiting(self, owner: str, id: str, after: int = 0) -> list[Post]:
        """The posts that are numbered above `after`, oldest first."""
        found = await self._records.read(owner, id, Selection(POST, "", low=after + 1))
        return posts_in(found.records)

    async def timers(self, owner: str, id: str) -> list[Timer]:
        found = await self._records.read(owner, id, Selection(TIMER), Selection(WOKEN))
        return timers.timers_in(found.records)

    async def receive(self, owner: str, id: str, turn: TurnState) -> Sequence[Message]:
        posts = await self.waiting(owner, id, _last_received(turn))
        # The turn's other tasks may clear, or receive some of these, during any of the waits.
        seen: Sequence[KeptByClear] = ()
        cleared = 0
        while turn.kept_by_clear is not seen:
            seen = turn.kept_by_clear
            for cutoff in (each for each in seen if isinstance(each, Cutoff)):
                cleared = await cutoff.number()
        turn.check_open()
        posts = [post for post in posts if post.number > max(cleared, _last_received(turn))]
        if not posts or turn.calls.has_any_in_hand():
            return ()
        messages = tuple(message for post in posts for message in post.messages)
        turn.receive(messages, Selection(POST, "", high=posts[-1].number))
        return messages

    def on_clear(self, owner: str, id: str, request: Request) -> Cutoff:
        earlier: list[Wait] = [post.wait for post, to in self._posting.items() if to == (owner, id)]
        if previous := self._cutoffs.get((owner, id)):
            # A later post waits only for the latest cutoff, so chain them.
            earlier.append(previous.number)
        is_handler = isinstance(request, Attempt)
        cutoff = self._cutoffs[owner, id] = Cutoff(self._records, owner, id, earlier, is_handler)
        self._tasks.start_soon(cutoff.find_out)
        return cutoff


def release_held_posts(change: Change) -> None:
    if change.base.details.waiting.is_awaiting and not change.state.details.waiting.is_awaiting:
        # This is always stored, since a commit cannot tell whether any posts are held.
        released = Record(RELEASED, due_at=0)
        change.change_records(RecordChange([released], [Selection(EXPIRY, HELD)]))


def _last_received(turn: TurnState) -> int:
    """The number of the last post that the turn has taken in, saved or not."""
    return max((s.high for s in turn.taken + turn.draft.taken if s.kind == POST), default=0)
