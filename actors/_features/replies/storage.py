"""Reads and writes a reply's progress and events, which the store holds as records.

While a reply runs, its records last a little longer than its turn may, so those of a worker that
has died go by themselves. Its end replaces them all with records that last for `KEPT_FOR`. Every
publication but the first needs the running record, so a late one cannot undo an end or a clear.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from actors._durations import SECOND
from actors._engine.conversations.mailbox import KeptByClear, Request
from actors._engine.records import Records, json_in
from actors._errors import AbortReason, ActorsError, ConversationUnavailable, TurnAborted
from actors._features.replies import events
from actors._features.replies.events import Item
from actors._history.log.records import Record, RecordChange, Selection
from actors._leases.tickets import Ticket
from actors._leases.worker import Worker
from actors.stores._protocol import Condition

KEPT_FOR = 120 * SECOND

REPLY = "reply"  # its key is the reply's id, and its `seq` is one of these two:
_RUNNING, _ENDED = 0, 1
EVENTS = "events"  # its key is the reply's id, and its `seq` the number of its last event
REPLY_KEY = "reply key"  # its key is an idempotency key's digest, and its body the reply's id

EVERY_REPLY = Selection(REPLY), Selection(EVENTS), Selection(REPLY_KEY)

Outcome = Literal["completed", "failed", "unavailable"] | AbortReason


class Heading(NamedTuple):
    """What never changes about a reply."""

    conversation_id: str
    id: str = ""
    parent_id: str | None = None
    lasts_until: int = 0  # when its records expire, if it never ends


class Progress(NamedTuple):
    saved: list[int]  # the positions of the messages that it has stored
    outcome: Outcome | None = None  # None until the reply ends
    failure: dict[str, Any] | None = None  # what a client may be told

    @property
    def used_its_key(self) -> bool:
        return bool(self.saved) or self.outcome == "completed"

    def lost(self) -> "Progress":
        return Progress(self.saved, "lease_lost", ActorsError.describe(TurnAborted("lease_lost")))


class StoredReply(NamedTuple):
    heading: Heading
    progress: Progress
    total: int  # the number of its events, once it has ended
    may_go_on: bool  # it has not ended, and its worker is alive
    is_running: bool  # it may go on, and it also holds the lease
    events: list[Item]  # those that the reader has not seen


class ReplyStorage:
    def __init__(self, records: Records, worker: Worker) -> None:
        self.records = records
        self.fence = worker.fence

    async def read(
        self, owner: str | None, id: str, reply_id: str, seen: int | None = None
    ) -> StoredReply | None:
        """Read a reply, or return None. Given `seen`, also read the events after that many."""
        wanted = [Selection(REPLY, reply_id)]
        wanted += [] if seen is None else [Selection(EVENTS, reply_id, low=seen + 1)]
        found = await self.records.read(owner, id, *wanted, worker=Ticket.parse(reply_id).worker)
        items: list[Item] = []
        for record in found.records:  # the events first, and in order
            if record.kind == REPLY:
                parent_id, total, fields = json_in(record)
                heading, progress = Heading(id, reply_id, parent_id), Progress(*fields)
                may_go_on = found.is_alive and progress.outcome is None
                is_running = may_go_on and Ticket.parse(found.holder).id == reply_id
                return StoredReply(heading, progress, total, may_go_on, is_running, items)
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

    async def publish(
        self,
        heading: Heading,
        progress: Progress,
        items: Sequence[Item] = (),
        sent: int = 0,
        key: str | None = None,
        is_first: bool = False,
    ) -> None:
        """Store the reply's progress and its new `items`. The store has the first `sent` already.

        With a `key`, a retry that has the same key will find this reply.
        """
        id, seq, until, erase = heading.id, _RUNNING, heading.lasts_until, []
        if progress.outcome is not None:
            seq, until, sent = _ENDED, self.records.now() + KEPT_FOR, 0
            erase = [Selection(REPLY, id), Selection(EVENTS, id)]
        body = json.dumps([heading.parent_id, len(items), progress]).encode()
        put = [Record(REPLY, id, seq, body, expires_at=until)]
        if fresh := items[sent:]:
            put.append(Record(EVENTS, id, len(items), events.packed(fresh), expires_at=until))
        if key is not None:
            put.append(Record(REPLY_KEY, key, 0, json.dumps(id).encode(), expires_at=until))
        is_running = Condition(Selection(REPLY, id, _RUNNING, _RUNNING), least=1)
        change = RecordChange(put, erase)
        condition = Condition(Selection(REPLY, id), most=0) if is_first else is_running
        is_news = is_first or progress.outcome is not None  # `follow` now has another answer
        # A conversation that is gone has no followers to tell.
        with suppress(ConversationUnavailable):
            await self.records.edit(
                None, heading.conversation_id, change, condition, is_news=is_news
            )

    async def disown(self, id: str, reply_id: str) -> None:
        """Record a reply that this worker no longer runs as lost, unless its ending is stored."""
        with suppress(ActorsError):  # the follower will ask again
            if stored := await self.read(None, id, reply_id, seen=0):
                await self.publish(stored.heading, stored.progress.lost(), stored.events)

    def on_clear(self, owner: str, id: str, request: Request) -> KeptByClear:
        async def own_reply(ticket: Ticket) -> Sequence[Selection]:
            own = Selection(REPLY, ticket.id), Selection(EVENTS, ticket.id)
            return (*own, Selection(REPLY_KEY, ticket.key)) if request.is_turn else ()

        return own_reply
