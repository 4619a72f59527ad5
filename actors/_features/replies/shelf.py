"""What the store holds of a reply, as records.

While a reply runs, its records last a little longer than its turn may, so those of a worker that
has died go by themselves. Its end replaces them all with records that last for `KEPT_FOR`. Every
publication needs the running record to be there, so a late one cannot undo an end or a clear.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from actors._durations import NEVER, SECOND
from actors._engine.conversations.mailbox import Request, Sparing
from actors._engine.records import Records, json_in
from actors._errors import ActorsError, ConversationUnavailable, TurnAborted
from actors._features.replies import events
from actors._features.replies.events import Item
from actors._features.replies.feed import Progress
from actors._history.log.records import Record, RecordChange, Selection
from actors._leases.tickets import Ticket
from actors._leases.worker import Worker
from actors.stores._protocol import Condition

KEPT_FOR = 120 * SECOND

REPLY = "reply"  # its key is the reply's id, and its `seq` is one of these two:
_RUNNING, _ENDED = 0, 1
EVENTS = "events"  # its key is the reply's id, and its `seq` the number of its last event
REPLY_KEY = "reply key"  # its key is an idempotency key's digest, and its body the reply's id


class StoredReply(NamedTuple):
    conversation_id: str
    id: str
    parent_id: str | None
    total: int  # of the events that it has published
    progress: Progress
    alive: bool  # its worker
    holds: bool  # the lease
    events: list[Item]  # those that the reader has not seen

    @property
    def ended(self) -> bool:
        return self.progress.outcome is not None


class Shelf:
    def __init__(self, records: Records, worker: Worker) -> None:
        self.records = records
        self.fence = worker.fence

    async def read(
        self, owner: str | None, id: str, reply_id: str, seen: int | None = None
    ) -> StoredReply | None:
        """With the events after the first `seen`, if that is given."""
        wanted = [Selection(REPLY, reply_id)]
        wanted += [] if seen is None else [Selection(EVENTS, reply_id, low=seen + 1)]
        found = await self.records.read(owner, id, *wanted, worker=Ticket.parse(reply_id).worker)
        items: list[Item] = []
        for record in found.records:  # the events first, and in order
            if record.kind == REPLY:
                parent_id, total, progress = json_in(record)
                news = (
                    Progress(*progress),
                    found.is_alive,
                    Ticket.parse(found.holder).id == reply_id,
                )
                return StoredReply(id, reply_id, parent_id, total, *news, items)
            missing = record.seq - (seen or 0) - len(items)  # since publications may overlap
            items += events.unpacked(json_in(record)[-missing:])
        return None

    async def with_key(self, owner: str, id: str, key: str | None) -> StoredReply | None:
        if key is not None:
            for record in (await self.records.read(owner, id, Selection(REPLY_KEY, key))).records:
                return await self.read(owner, id, json_in(record))
        return None

    async def of_the_holder(self, owner: str, id: str) -> StoredReply | None:
        holder = (await self.records.read(owner, id)).holder
        return await self.read(owner, id, Ticket.parse(holder).id) if holder else None

    async def ask_for(self, id: str, reply_id: str) -> None:
        """Tell the reply's worker that it has a follower."""
        await self.records.notify(Ticket.parse(reply_id).worker, id, reply_id)

    async def disown(self, id: str, reply_id: str) -> None:
        """The store never heard how it ended, unless it has by now, and then this does nothing."""
        with suppress(ActorsError):  # the follower will ask again
            if stored := await self.read(None, id, reply_id, seen=0):
                failure = ActorsError.describe(TurnAborted("lease_lost"))
                progress = Progress(stored.progress.saved, "lease_lost", failure)
                await Publisher(self, id, reply_id, stored.parent_id).publish(
                    progress, stored.events
                )

    def on_clear(self, owner: str, id: str, request: Request) -> Sparing:
        async def own_reply(ticket: Ticket) -> Sequence[Selection]:
            own = Selection(REPLY, ticket.id), Selection(EVENTS, ticket.id)
            return (*own, Selection(REPLY_KEY, ticket.key)) if request.is_turn else ()

        return own_reply


class Publisher:
    """Tells the store of one reply. If its conversation has gone, it does nothing."""

    def __init__(
        self,
        shelf: Shelf,
        conversation_id: str,
        id: str,
        parent_id: str | None,
        key: str | None = None,
        timeout: int = 0,
    ) -> None:
        self.id, self.parent_id = id, parent_id
        self.total = 0  # how many events the store is known to have
        self._records, self._conversation_id = shelf.records, conversation_id
        self._key, self._has_taken_key = key, False
        self._lasts_until = min(shelf.records.now() + timeout + KEPT_FOR, NEVER)
        self._is_running = Condition(Selection(REPLY, id, _RUNNING, _RUNNING), least=1)

    async def announce(self) -> None:
        record = self._record(Progress([]), 0, self._lasts_until)
        await self._edit(RecordChange([record]), Condition(Selection(REPLY, self.id), most=0))

    async def take_key(self) -> None:
        """Let a retry find it. That waits until it is sure to run, or the retry would not run."""
        if self._key is not None:
            await self._edit(RecordChange(self._key_records(self._lasts_until)), self._is_running)
            self._has_taken_key = True

    async def publish(self, progress: Progress, items: Sequence[Item]) -> None:
        has_ended = progress.outcome is not None
        until = self._records.now() + KEPT_FOR if has_ended else self._lasts_until
        fresh, total = items[0 if has_ended else self.total :], max(self.total, len(items))
        put = [self._record(progress, total, until)]
        if fresh:
            put.append(Record(EVENTS, self.id, total, events.packed(fresh), expires_at=until))
        if not self._has_taken_key and (progress.saved or progress.outcome == "completed"):
            put += self._key_records(until)
        erase = [Selection(REPLY, self.id), Selection(EVENTS, self.id)] if has_ended else []
        await self._edit(RecordChange(put, erase), self._is_running)
        self.total = max(self.total, total)

    def _record(self, progress: Progress, total: int, until: int) -> Record:
        seq = _RUNNING if progress.outcome is None else _ENDED
        body = json.dumps([self.parent_id, total, progress]).encode()
        return Record(REPLY, self.id, seq, body, expires_at=until)

    def _key_records(self, until: int) -> list[Record]:
        body = json.dumps(self.id).encode()
        return [Record(REPLY_KEY, self._key, 0, body, expires_at=until)] if self._key else []

    async def _edit(self, change: RecordChange, condition: Condition) -> None:
        with suppress(ConversationUnavailable):
            await self._records.edit(None, self._conversation_id, change, condition)
