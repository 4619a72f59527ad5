"""A reply that another worker runs, or that has ended, as read from the store.

It has no task of its own. Whichever reader finds nothing new polls on behalf of them all, so a
reply that nobody is waiting for costs nothing.
"""

from contextlib import suppress

import anyio

from actors._engine.catalog.reader import Reader
from actors._errors import ActorsError, ConversationUnavailable, StoreError
from actors._features.replies.feed import Ending, Feed, Parts, next_tick
from actors._features.replies.storage import Progress, StoredReply
from actors._history.log.entries import Entry, messages_of
from actors._leases.tickets import Ticket
from actors.stores._protocol import Notice

_ASK_SECONDS = 2
_OUTAGE_SECONDS = 30  # how long to keep polling a store that fails


class Mirror(Feed):
    def __init__(self, parts: Parts, owner: str, stored: StoredReply) -> None:
        super().__init__(parts, owner, stored.heading)
        self.progress = stored.progress
        # The number of readers that wait for events. A caller that waits only for the ending needs
        # no events fetched.
        self._readers = 0
        self._polling = False
        self._poll_at = self._ask_at = 0.0
        self._failing_since: float | None = None

    def serves(self, owner: str) -> bool:
        """Whether this mirror can serve `owner`. It polls in one owner's name, and stops for good
        if the conversation is transferred."""
        return self.owner == owner and self.progress.outcome != "unavailable"

    async def wait_for_events(self) -> None:
        self._readers += 1
        try:
            await self._refresh()
        finally:
            self._readers -= 1

    async def ending(self, files: bool = True) -> Ending:
        while self.progress.outcome is None:
            await self._refresh()
        id = self.heading.conversation_id
        entries: list[Entry] = []  # those of its messages that the conversation still has
        if saved := self.progress.saved:
            with suppress(ConversationUnavailable):
                reader = Reader(self.parts.views.worker, self.owner, id, files=files)
                entries = await reader.at(saved)
        return Ending(self.progress.outcome, messages_of(entries, id), None)

    async def _refresh(self) -> None:
        self.check_not_closing()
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
                # The reply had already ended, and ending its events normally would hide that some
                # are lost.
                raise
            self.progress = Progress(
                self.progress.saved, "unavailable", ActorsError.describe(error)
            )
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
        storage, id, reply_id = self.parts.storage, self.heading.conversation_id, self.heading.id
        stored = await self._read(with_events)
        if self.progress.outcome is None and stored.may_go_on:
            # Ask the reply's worker for events. Also ask if the reply no longer holds the lease: it
            # has then ended, and its worker may have failed to record that.
            if (with_events or not stored.is_running) and anyio.current_time() >= self._ask_at:
                await storage.records.store.notify(
                    Notice(Ticket.parse(reply_id).worker, id, reply_id)
                )
                self._ask_at = anyio.current_time() + _ASK_SECONDS
            return
        if self.progress.outcome is None:
            # The reply's worker has lapsed, but may be only slow. Once its lease is fenced, what
            # the store says is final.
            await storage.fence(id, reply_id)
            await self._read(with_events)
        if self.progress.outcome is None:
            self.progress = self.progress.lost()
        self.is_complete = with_events

    async def _read(self, with_events: bool) -> StoredReply:
        """Read the reply from the store, and take in its new events and progress."""
        heading, seen = self.heading, len(self.items) if with_events else None
        storage = self.parts.storage
        stored = await storage.read(self.owner, heading.conversation_id, heading.id, seen)
        if stored is None:
            raise ActorsError("the reply has been erased, by a clear or two minutes after its end")
        self.items += stored.events
        if self.progress.outcome is None:
            self.progress = stored.progress
        return stored
