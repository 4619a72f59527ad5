"""The store protocol on top of a `Database`: each call is encoded, and joins a lane."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

import anyio

from actors._runtime import current_runtime
from actors.stores._durable.batcher import Batcher
from actors.stores._durable.cipher import Cipher
from actors.stores._durable.codec import Codec
from actors.stores._durable.database import Database, MessageRow
from actors.stores._protocol import (
    Annotation,
    Backend,
    Due,
    Excerpt,
    Found,
    Inbox,
    InboxRead,
    Listed,
    Listing,
    LogRead,
    New,
    Notice,
    Posted,
    Posting,
    Publication,
    Purged,
    Refusal,
    ReplyRead,
    ReplyRecord,
    Schedule,
    Step,
    Subject,
    Write,
)

_DRAIN_SECONDS = 2
_BODY = MessageRow._fields.index("body")


@asynccontextmanager
async def open_backend(database: Database, cipher: Cipher) -> AsyncIterator[Backend]:
    backend = _Durable(database, Codec(cipher))
    try:
        await database.open()
        async with anyio.create_task_group() as tasks:
            for lane in backend.lanes:
                tasks.start_soon(lane.run)
            try:
                yield backend
            finally:
                database.stop_waiting()
                for lane in backend.lanes:
                    lane.close()
                tasks.cancel_scope.deadline = anyio.current_time() + _DRAIN_SECONDS
    finally:
        with anyio.CancelScope(shield=True):
            await database.close()


async def _one_by_one(calls: list[Callable[[], Awaitable[Any]]]) -> list[object]:
    return [await call() for call in calls]


async def _all_at_once(call: Callable[[Any], Awaitable[None]], items: list[Any]) -> list[None]:
    await call(items)
    return [None] * len(items)


class _Durable:
    def __init__(self, database: Database, codec: Codec) -> None:
        self._database = database
        self._codec = codec
        # Separate lanes, so that a turn never queues behind a backlog of purges or listings.
        runtime = current_runtime()
        self._steps = Batcher(runtime, database.exchange, in_halves=database.has_server)
        self._looks = Batcher(runtime, database.look)
        self._creates = Batcher(runtime, database.create)
        self._queries = Batcher(runtime, _one_by_one, most=1)
        self._annotations = Batcher(runtime, _one_by_one, most=1)
        self._removals = Batcher(runtime, _one_by_one, most=1)
        self._heartbeats = Batcher(runtime, _one_by_one, most=1)
        self._publications = Batcher(runtime, partial(_all_at_once, database.publish))
        self._reply_reads = Batcher(runtime, database.read_replies)
        self._asks = Batcher(runtime, partial(_all_at_once, database.ask_for))
        self._posts = Batcher(runtime, database.post)
        self._inbox_reads = Batcher(runtime, database.read_inboxes)
        self._schedules = Batcher(runtime, partial(_all_at_once, database.schedule))
        self._polls = Batcher(runtime, _one_by_one, most=1)
        self.lanes: list[Batcher[Any]] = [
            *(self._steps, self._looks, self._creates, self._queries),
            *(self._annotations, self._removals, self._heartbeats),
            *(self._publications, self._reply_reads, self._asks),
            *(self._posts, self._inbox_reads, self._schedules, self._polls),
        ]

    async def exchange(self, step: Step) -> Found | None:
        lane, size = self._steps, 0
        if step.write is not None:
            write = self._codec.seal_write(step.id, step.write)
            step, size = step._replace(write=write), _size(write)
        elif step.expect is None and step.leave is None and not step.notify:
            lane = self._looks
        found: Found | None = await lane.submit(step, size)
        if found is None or found.stored is None:
            return found
        return found._replace(stored=self._codec.open_stored(step.id, found.stored))

    def rest(self, id: str) -> None:
        """Nothing is kept here for an idle conversation."""

    async def heartbeat(self, worker: str, lease: int) -> Sequence[Notice]:
        return list(await self._heartbeats.submit(partial(self._database.heartbeat, worker, lease)))

    async def depart(self, worker: str) -> None:
        await self._heartbeats.submit(partial(self._database.depart, worker))

    async def create(self, new: New) -> Refusal | None:
        write = self._codec.seal_write(new.id, new.write)
        posts = [(stamp, self._codec.seal_post(new.id, body)) for stamp, body in new.posts]
        refusal: Refusal | None = await self._creates.submit(
            new._replace(write=write, posts=posts), _size(write)
        )
        return refusal

    async def delete(self, owner: bytes, id: str | None, now: int) -> Sequence[str]:
        return list(await self._removals.submit(partial(self._database.delete, owner, id, now)))

    async def purge(self, now: int) -> Purged:
        return Purged(*await self._removals.submit(partial(self._database.purge, now)))

    async def conversations(self, listing: Listing) -> Sequence[Listed]:
        found = await self._queries.submit(partial(self._database.conversations, listing))
        return [
            listed._replace(metadata=self._codec.open_metadata(listed.id, None, listed.metadata))
            for listed in found
        ]

    async def read_log(self, read: LogRead) -> Excerpt | None:
        found: Excerpt | None = await self._queries.submit(partial(self._database.read_log, read))
        return found and found._replace(messages=self._codec.entries(read.id, found.messages))

    async def locate(self, id: str, alias: str) -> int | None:
        position: int | None = await self._queries.submit(partial(self._database.locate, id, alias))
        return position

    async def read_metadata(self, subject: Subject) -> Annotation | None:
        row = await self._annotations.submit(partial(self._database.read_metadata, subject))
        return None if row is None else self._codec.open_annotation(subject, row)

    async def write_metadata(self, subject: Subject, version: int, metadata: bytes) -> bool:
        sealed = self._codec.seal_metadata(subject.id, subject.position, metadata)
        write = partial(self._database.write_metadata, subject, version, sealed)
        return bool(await self._annotations.submit(write))

    async def publish(self, publication: Publication) -> None:
        sealed = self._codec.seal_publication(publication)
        await self._publications.submit(sealed, len(sealed.events))

    async def read_reply(self, read: ReplyRead) -> ReplyRecord | None:
        found = await self._reply_reads.submit(read)
        return None if found is None else self._codec.open_reply(read.conversation_id, found)

    async def ask_for(self, conversation_id: str, reply_id: str) -> None:
        await self._asks.submit(Notice(conversation_id, reply_id))

    async def post(self, posting: Posting) -> Posted | None:
        body = self._codec.seal_post(posting.id, posting.body)
        outcome: Posted | None = await self._posts.submit(posting._replace(body=body), len(body))
        return outcome

    async def read_inbox(self, read: InboxRead) -> Inbox | None:
        found = await self._inbox_reads.submit(read)
        return None if found is None else self._codec.open_inbox(read.id, found)

    async def schedule(self, schedule: Schedule) -> None:
        await self._schedules.submit(schedule)

    async def take_due(self, due: Due) -> Sequence[tuple[str, bytes]]:
        return list(await self._polls.submit(partial(self._database.take_due, due)))


def _size(write: Write) -> int:
    return sum([len(row[_BODY]) for row in write.inserted], len(write.metadata or b""))
