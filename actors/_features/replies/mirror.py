"""A reply that another worker runs, or that has ended, as read from the store.

It has no task of its own. Whichever reader finds nothing new polls on behalf of them all, so a
reply that nobody is waiting for costs nothing.
"""

from contextlib import suppress

import anyio

from actors._engine.catalog.reader import Logs, Reader
from actors._errors import (
    ActorsError,
    ConversationUnavailable,
    StoreError,
    TurnAborted,
)
from actors._features.replies.feed import Ending, Feed, Outcome, Progress, next_tick
from actors._features.replies.shelf import Shelf, StoredReply
from actors._history.log.entries import Entry, messages_of
from actors._runtime import Runtime

_ASK_SECONDS = 2
_OUTAGE_SECONDS = 30  # how long to keep polling a store that fails


class Mirror(Feed):
    def __init__(
        self, runtime: Runtime, shelf: Shelf, logs: Logs, owner: str, stored: StoredReply
    ) -> None:
        super().__init__(runtime, stored.conversation_id, stored.id, stored.parent_id)
        self.progress = stored.progress
        self._shelf, self._logs, self._owner = shelf, logs, owner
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
        stored = await self._read(with_events)
        if self.progress.outcome is None and stored.alive:
            # Without its lease it has ended, and its worker may have failed to say so.
            if with_events or not stored.holds:
                await self._ask()
            return
        if self.progress.outcome is None:
            # Its worker may be only slow. Once it is fenced, what the store says is final.
            await self._shelf.fence(self.conversation_id, self.id)
            await self._read(with_events)
        if self.progress.outcome is None:
            self._lost(TurnAborted("lease_lost"))
        self.is_complete = with_events

    async def _read(self, with_events: bool) -> StoredReply:
        """Take in what is new."""
        seen = len(self.items) if with_events else None
        stored = await self._shelf.read(self._owner, self.conversation_id, self.id, seen)
        if stored is None:
            raise ActorsError("the reply has been erased, by a clear or two minutes after its end")
        self.items += stored.events
        if self.progress.outcome is None:
            self.progress = stored.progress
        return stored

    async def _ask(self) -> None:
        if anyio.current_time() >= self._ask_at:
            await self._shelf.ask_for(self.conversation_id, self.id)
            self._ask_at = anyio.current_time() + _ASK_SECONDS

    def _lost(self, error: ActorsError) -> None:
        gone = isinstance(error, ConversationUnavailable)
        outcome: Outcome = "unavailable" if gone else "lease_lost"
        self.progress = Progress(self.progress.saved, outcome, ActorsError.describe(error))

    async def _saved(self) -> list[Entry]:
        """Those of its messages that the conversation still has."""
        reader = Reader(self._logs, self._owner, self.conversation_id)
        with suppress(ConversationUnavailable):
            return await reader.at(self.progress.saved) if self.progress.saved else []
        return []
