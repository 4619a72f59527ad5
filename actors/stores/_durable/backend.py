"""The store protocol on top of a `Database`: each call is encoded, and joins a lane.

A call that carries or fetches much would hold up its whole batch, so it goes by the `bulky` lane,
one at a time. What it writes is encoded only when its turn comes, so that many large commits are
not all in memory twice. What it reads turns out to be bulky only once the database has looked:
the answer then lacks its messages, and the call asks again.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, TypeVar, cast

import anyio
from anyio.lowlevel import checkpoint

from actors._errors import CommitUnknown, InvalidMessage
from actors._history.log.entries import BODY, METADATA
from actors._history.log.state import NOTHING, Change, State
from actors.stores._durable.cipher import Cipher
from actors.stores._durable.codec import Codec
from actors.stores._durable.database import (
    BULKY_BYTES,
    BYTES_A_ROW,
    Database,
    MetadataWrite,
    Stored,
    Write,
)
from actors.stores._durable.deltas import caught_up
from actors.stores._durable.lane import Lane
from actors.stores._durable.lanes import Lanes
from actors.stores._protocol import (
    Annotation,
    Backend,
    Deletion,
    Due,
    Erased,
    Excerpt,
    Found,
    Inbox,
    InboxRead,
    Listed,
    Listing,
    Locked,
    LogRead,
    New,
    Notice,
    Posted,
    Posting,
    Publication,
    Purged,
    Record,
    Refusal,
    ReplyRead,
    ReplyRecord,
    Schedule,
    Step,
    Subject,
    Unreachable,
)
from actors.stores._steps import lease_id_of

T = TypeVar("T")

MOST_BYTES = 10**9  # in one commit. PostgreSQL takes no larger statement.
# Each of these takes about as long as a whole ordinary call. A lane's batches grow with the time
# that they take, so if work counted for too little they would grow until they held up everyone.
_BYTES_A_COST = 16_384
_LISTED_A_COST = 4  # conversations
_READ_A_COST = 8  # messages
_DRAIN_SECONDS = 2


@asynccontextmanager
async def open_backend(database: Database, cipher: Cipher) -> AsyncIterator[Backend]:
    lanes = Lanes(database)
    try:
        await database.open()
        async with anyio.create_task_group() as tasks:
            for lane in lanes.all():
                tasks.start_soon(lane.run)
            try:
                yield _Durable(database, Codec(cipher), lanes)
            finally:
                database.stop_waiting()
                for lane in lanes.all():
                    lane.close()
                tasks.cancel_scope.deadline = anyio.current_time() + _DRAIN_SECONDS
    finally:
        with anyio.CancelScope(shield=True):
            await database.close()


class _Durable:
    def __init__(self, database: Database, codec: Codec, lanes: Lanes) -> None:
        self._database, self._codec, self._lanes = database, codec, lanes

    def backlog(self, owner: bytes | None) -> float:
        return self._lanes.backlog(owner)

    async def ping(self) -> None:
        await self._lanes.pings.submit(None)

    # Turns.

    async def exchange(self, step: Step[Change]) -> Found[State] | None:
        lanes, change = self._lanes, step.write
        if change is None:
            moves = step.expect is not None or step.leave is not None or step.notify
            lane = lanes.steps if moves else lanes.looks
            found = await lane.submit(step, step.owner, 1, step.join)
        elif (size := _size(change)) <= BULKY_BYTES:
            write = self._codec.write_of(change, self._codec.rows(step.id, change.inserted))
            found = await lanes.steps.submit(_with_write(step, write), step.owner, _cost(size))
        else:
            found = await lanes.bulky.submit(partial(self._commit_bulky, step), step.owner)
        if found is None or found.state is None:
            return cast("Found[State] | None", found)
        if found.state.is_bulky:
            return await self._with_bulky_state(step, found)
        return _with_state(step, found, self._codec.open_stored(step.id, found.state))

    async def _commit_bulky(self, step: Step[Change]) -> object:
        assert step.write is not None
        sealed = _with_write(step, await self._seal_in_slices(step.write))
        return await _alone(partial(self._database.exchange, bulky=True), sealed)

    async def _with_bulky_state(
        self, step: Step[Change], found: Found[Stored]
    ) -> Found[State] | None:
        look: Step[Write] = Step(step.id, step.owner, step.now, known=step.known)
        try:
            whole = await self._read_bulky(self._database.look, look, step.owner)
        except (Unreachable, Locked) as error:
            if step.join is None:
                raise
            # Those two say that nothing was written, but a claim has put its ticket on the row.
            raise CommitUnknown(*error.args) from None
        is_claim = found.swapped and step.join is not None
        if is_claim and whole and lease_id_of(whole.holder) != lease_id_of(found.holder):
            # Its commit would be fenced, so do not let it pay for a model.
            raise Unreachable("the lease lapsed while the conversation was being read")
        if whole is None or whole.state is None:
            return None if whole is None else _with_state(step, found, None)
        stored = self._codec.open_stored(step.id, whole.state._replace(messages=()))
        messages = await _in_slices(partial(self._codec.entries, step.id), whole.state.messages)
        return _with_state(step, found, stored._replace(messages=messages))

    def withdraw(self, ticket: str) -> None:
        self._lanes.steps.withdraw(ticket)

    def rest(self, id: str) -> None:
        """Nothing is kept here for an idle conversation."""

    async def heartbeat(self, worker: str, lease: int) -> Sequence[Notice]:
        beat = partial(self._database.heartbeat, worker, lease)
        return list(await self._lanes.heartbeats.submit(beat))

    async def depart(self, worker: str) -> None:
        await self._lanes.heartbeats.submit(partial(self._database.depart, worker))

    # The catalog.

    async def create(self, new: New[Change]) -> Refusal | None:
        async def sealed() -> New[Write]:
            posts = [(stamp, self._codec.seal_post(new.id, body)) for stamp, body in new.posts]
            uncoded = cast("New[Any]", new)
            return uncoded._replace(write=await self._seal_in_slices(new.write), posts=posts)

        size = _size(new.write) + sum(len(body) for _, body in new.posts)
        lane, create = self._lanes.creates, self._database.create
        refusal: Refusal | None = await self._write(lane, create, sealed, new.owner, size)
        return refusal

    async def delete(self, deletion: Deletion) -> int:
        return int(await self._lanes.deletes.submit(deletion, deletion.owner))

    async def erase(self, owner: bytes | None) -> Erased:
        return Erased(
            *await self._lanes.erasures.submit(partial(self._database.erase, owner), owner)
        )

    async def purge(self, now: int) -> Purged:
        return Purged(*await self._lanes.purges.submit(now))

    async def conversations(self, listing: Listing) -> Sequence[Listed]:
        cost = 1 + listing.limit // _LISTED_A_COST
        if listing.limit * BYTES_A_ROW <= BULKY_BYTES:
            found = await self._lanes.listings.submit(listing, listing.owner, cost)
        else:
            read = partial(_alone, self._database.conversations, listing)
            found = await self._lanes.bulky.submit(read, listing.owner)
        return await _in_slices(self._codec.open_listed, found)

    async def read_log(self, read: LogRead) -> Excerpt | None:
        rows = sum(min(most, high - low + 1) for low, high, most in read.stretches)
        found: Excerpt | None = None
        if is_small := rows * BYTES_A_ROW <= BULKY_BYTES:
            found = await self._lanes.log_reads.submit(read, read.owner, 1 + rows // _READ_A_COST)
        if not is_small or (found is not None and found.is_bulky):
            found = await self._read_bulky(self._database.read_logs, read, read.owner)
        if found is None:
            return None
        entries = await _in_slices(partial(self._codec.entries, read.id), found.messages)
        return found._replace(messages=entries)

    async def locate(self, owner: bytes, id: str, alias: str) -> int | None:
        position: int | None = await self._lanes.aliases.submit((id, alias), owner)
        return position

    async def read_metadata(self, subject: Subject) -> Annotation | None:
        row = await self._lanes.metadata_reads.submit(subject, subject.owner)
        return None if row is None else self._codec.open_annotation(subject, row)

    async def write_metadata(self, subject: Subject, version: int, metadata: bytes) -> bool:
        async def sealed() -> MetadataWrite:
            value = self._codec.seal_metadata(subject.id, subject.position, metadata)
            return MetadataWrite(*subject, version, value)

        lane, write = self._lanes.metadata_writes, self._database.write_metadata
        return bool(await self._write(lane, write, sealed, subject.owner, len(metadata)))

    # Replies.

    async def publish(self, publication: Publication) -> None:
        sealed, size = self._codec.seal_publication(publication), len(publication.events)
        if size <= BULKY_BYTES:
            await self._lanes.publications.submit(sealed, sealed.conversation_id, _cost(size))
        else:
            await self._lanes.bulky.submit(partial(self._database.publish, [sealed]))

    async def read_reply(self, read: ReplyRead) -> ReplyRecord | None:
        found = await self._lanes.reply_reads.submit(read, read.owner)
        if found is not None and found.is_bulky:
            found = await self._read_bulky(self._database.read_replies, read, read.owner)
        return None if found is None else self._codec.open_reply(read.conversation_id, found)

    async def ask_for(self, conversation_id: str, reply_id: str) -> None:
        await self._lanes.asks.submit(Notice(conversation_id, reply_id))

    # Inboxes.

    async def post(self, posting: Posting) -> Posted | None:
        async def sealed() -> Posting:
            return posting._replace(body=self._codec.seal_post(posting.id, posting.body))

        lane, post, size = self._lanes.posts, self._database.post, len(posting.body)
        outcome: Posted | None = await self._write(lane, post, sealed, posting.owner, size)
        return outcome

    async def read_inbox(self, read: InboxRead) -> Inbox | None:
        found = await self._lanes.inbox_reads.submit(read, read.owner)
        if found is not None and found.is_bulky:
            found = await self._read_bulky(self._database.read_inboxes, read, read.owner)
        return None if found is None else self._codec.open_inbox(read.id, found)

    async def schedule(self, schedule: Schedule) -> None:
        await self._lanes.schedules.submit(schedule)

    async def take_due(self, due: Due) -> Sequence[tuple[str, bytes]]:
        return list(await self._lanes.polls.submit(partial(self._database.take_due, due)))

    # What is bulky.

    async def _write(
        self,
        lane: Lane[Any],
        execute: Callable[[list[T]], Awaitable[Sequence[object]]],
        seal: Callable[[], Awaitable[T]],
        owner: bytes,
        size: int,
    ) -> Any:
        """By its own lane if it is small. `execute` is what that lane would call."""

        async def in_its_turn() -> object:
            return await _alone(execute, await seal())

        if size <= BULKY_BYTES:
            return await lane.submit(await seal(), owner, _cost(size))
        return await self._lanes.bulky.submit(in_its_turn, owner)

    async def _read_bulky(
        self, read: Callable[..., Awaitable[Sequence[object]]], item: object, owner: bytes | None
    ) -> Any:
        return await self._lanes.bulky.submit(
            partial(_alone, partial(read, bulky=True), item), owner
        )

    async def _seal_in_slices(self, change: Change) -> Write:
        rows = await _in_slices(partial(self._codec.rows, change.state.id), change.inserted)
        return self._codec.write_of(change, rows)


def _with_write(step: Step[Change], write: Write) -> Step[Write]:
    return Step(  # spelt out, since `dataclasses.replace` is slow and every commit comes this way
        step.id,
        step.owner,
        step.now,
        step.expect,
        step.become,
        step.known,
        step.join,
        write,
        step.leave,
        step.notify,
    )


def _with_state(step: Step[Change], found: Found[Stored], opened: Stored | None) -> Found[State]:
    state = None if opened is None else caught_up(step.id, step.known or NOTHING, opened)
    return Found(found.swapped, found.holder, found.alive, found.waiting, state)


async def _alone(execute: Callable[[list[T]], Awaitable[Sequence[object]]], item: T) -> object:
    [result] = await execute([item])
    return result


async def _in_slices(convert: Callable[[Any], list[T]], records: Sequence[Record]) -> list[T]:
    """Encode or decode many records, and let other tasks run now and then."""
    converted: list[T] = []
    start = size = 0
    for end, record in enumerate(records):
        if size > BULKY_BYTES // 4:
            converted += convert(records[start:end])
            start, size = end, 0
            await checkpoint()
        size += BYTES_A_ROW + sum([len(v) for v in record if isinstance(v, str | bytes)])
    return converted + convert(records[start:])


def _size(change: Change) -> int:
    state, size = change.state, 0
    if change.metadata_edit is not None:
        size += len((state.metadata or "").encode())
    if state.summary is not None and state.summary is not change.base.summary:
        size += len(state.summary[1].encode())
    for entry in change.inserted:
        size += len(entry[BODY]) + len(entry[METADATA] or "")
    if size > MOST_BYTES:
        raise InvalidMessage("one commit is larger than 1 GB; save it in parts")
    return size + BYTES_A_ROW * len(change.inserted)


def _cost(size: int) -> int:
    return 1 + size // _BYTES_A_COST
