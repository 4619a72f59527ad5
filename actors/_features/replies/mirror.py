"""A reply that another worker runs, or that has ended, as read from the store.

It has no task of its own. Whichever reader finds nothing new polls on behalf of them all, so a
reply that nobody is waiting for costs nothing.
"""

from contextlib import suppress

import anyio

from actors._engine.catalog.reader import Reader, Shape
from actors._engine.shared import Shared
from actors._errors import (
    ActorsError,
    ConversationUnavailable,
    StoreError,
    TurnAborted,
)
from actors._features.replies import events
from actors._features.replies.feed import Ending, Feed, Outcome, Progress, next_tick
from actors._history.log.entries import Entry, messages_of
from actors.stores._protocol import ReplyRead, ReplyRecord

_ASK_SECONDS = 2
_OUTAGE_SECONDS = 30  # how long to keep polling a store that fails


class Mirror(Feed):
    def __init__(self, shared: Shared, owner: str, conversation_id: str, record: ReplyRecord):
        super().__init__(shared.runtime, conversation_id, record.id, record.parent_id)
        self.progress = Progress.unpacked(record.progress)
        self._shared, self._owner = shared, owner
        self._readers = 0  # waiting for events. Those who wait only for the end need none sent.
        self._polling = False
        self._poll_at = self._ask_at = 0.0
        self._failing_since: float | None = None

    async def wait_for_events(self) -> None:
        self._readers += 1
        try:
            seen = len(self.items)
            while len(self.items) == seen and not (self.is_complete or self.is_closing):
                await self._refresh()
        finally:
            self._readers -= 1

    async def ending(self) -> Ending:
        while self.progress.outcome is None:
            self.check_not_closing()
            await self._refresh()
        messages = messages_of(await self._saved(), self.conversation_id)
        return Ending(self.progress.outcome, messages, None)

    async def _refresh(self) -> None:
        if self._polling:
            await self.until_woken()
            return
        self._polling = True
        try:
            await anyio.sleep_until(self._poll_at)
            self.check_not_closing()
            await self._poll(with_events=self._readers > 0)
            self._failing_since = None
        except ConversationUnavailable as error:
            if self.progress.outcome is not None:
                raise  # it had ended otherwise, and ending the events here would hide their loss
            self._lost(error)
            self.is_complete = True
        except StoreError:
            self._failing_since = self._failing_since or anyio.current_time()
            if anyio.current_time() - self._failing_since >= _OUTAGE_SECONDS:
                self._failing_since = None
                raise
        finally:
            self._polling, self._poll_at = False, next_tick()
            self.wake_readers()

    async def _poll(self, with_events: bool) -> None:
        record = await self._read(with_events)
        if self.progress.outcome is None and record.alive:
            # Without its lease it has ended, and its worker may have failed to say so.
            if with_events or not record.holds:
                await self._ask()
            return
        if self.progress.outcome is None:
            # Its worker may be only slow. Once it is fenced, what the store says is final.
            await self._shared.worker.fence(self.conversation_id, self.id)
            await self._read(with_events)
        if self.progress.outcome is None:
            self._lost(TurnAborted("lease_lost"))
        self.is_complete = with_events

    async def _read(self, with_events: bool) -> ReplyRecord:
        """Take in what is new."""
        now, seen = self._shared.settings.clock._wall(), len(self.items) if with_events else None
        read = ReplyRead(self.conversation_id, self._owner.encode(), now, self.id, None, seen)
        record = await self._shared.store.read_reply(read)
        if record is None:
            raise ConversationUnavailable
        if not record.id:
            raise ActorsError("the reply has been erased, by a clear or two minutes after its end")
        for total, array in sorted(record.events):
            if (missing := total - len(self.items)) > 0:  # a repeated publication overlaps
                self.items += events.unpacked(array)[-missing:]
        if self.progress.outcome is None:
            self.progress = Progress.unpacked(record.progress)
        return record

    async def _ask(self) -> None:
        if anyio.current_time() >= self._ask_at:
            await self._shared.store.ask_for(self.conversation_id, self.id)
            self._ask_at = anyio.current_time() + _ASK_SECONDS

    def _lost(self, error: ActorsError) -> None:
        gone = isinstance(error, ConversationUnavailable)
        outcome: Outcome = "unavailable" if gone else "lease_lost"
        self.progress = Progress(self.progress.saved, outcome, ActorsError.describe(error))

    async def _saved(self) -> list[Entry]:
        """Those of its messages that the conversation still has."""
        reader = Reader(self._shared, self._owner, self.conversation_id, Shape())
        with suppress(ConversationUnavailable):
            return await reader.at(self.progress.saved) if self.progress.saved else []
        return []
