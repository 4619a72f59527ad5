"""The `Database` for PostgreSQL. Each call is one statement, and so one round trip."""

import asyncio
from collections.abc import Sequence
from functools import partial
from typing import Any

import anyio

from actors._durations import NEVER, SECOND
from actors._errors import StoreError
from actors.stores._durable.database import (
    BATCH_BYTES,
    BULKY_BYTES,
    LOCKED,
    AnnotationRow,
    Head,
    MetadataWrite,
    Stored,
    Write,
    bytes_for_each,
    check_format,
)
from actors.stores._postgres import schema
from actors.stores._postgres.address import Address
from actors.stores._postgres.connections import Connections
from actors.stores._protocol import (
    KEPT_FOR,
    MOST_POSTED_BYTES,
    MOST_POSTS,
    POST_KEYS_LAST,
    SLICE_CONVERSATIONS,
    SLICE_MESSAGES,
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
    Refusal,
    ReplyRead,
    ReplyRecord,
    Schedule,
    Step,
    Subject,
)

_MIGRATION_SECONDS = 600
_PURGED_AT_ONCE = 5000  # replies or keys

_SLICE = SLICE_CONVERSATIONS, SLICE_MESSAGES

_EXCHANGE = "SELECT * FROM actors_exchange($1, $2, $3)"
_PING = """
WITH nothing AS (UPDATE actors_conversations SET holder = holder WHERE false)
SELECT format FROM actors_store
"""
_HEARTBEAT = f"""
WITH beat AS (
    INSERT INTO actors_workers VALUES ($1, actors_clock() + least($2, {NEVER // 2}))
    ON CONFLICT (id) DO UPDATE SET until = excluded.until
)
DELETE FROM actors_notices WHERE worker = $1 RETURNING conversation::text, reply
"""
_PURGE = f"""
SELECT ids::text[], soonest, spared, more, awaits_erasure
FROM actors_purge($1, $2, $3, {_PURGED_AT_ONCE}, {KEPT_FOR}, {POST_KEYS_LAST})
"""
_LOCATE = """
SELECT (
    SELECT position FROM actors_messages m WHERE conversation = w.id AND m.alias = w.alias LIMIT 1
) FROM unnest($1::uuid[], $2::text[]) WITH ORDINALITY w (id, alias, place) ORDER BY place
"""
_READ_METADATA = """
SELECT w.place, found.*
FROM unnest($1::uuid[], $2::bytea[], $3::bigint[], $4::bigint[])
    WITH ORDINALITY w (id, owner, now, position, place), LATERAL (
    SELECT CASE WHEN w.position IS NULL THEN metadata_version ELSE generation END, alias,
        CASE WHEN w.position IS NULL THEN c.metadata ELSE m.metadata END,
        CASE WHEN m.metadata IS NULL THEN body END
    FROM actors_conversations c
    LEFT JOIN actors_messages m ON conversation = c.id AND m.position = w.position
    WHERE c.id = w.id AND actors_available(c, w.owner, w.now) LIMIT 1
) found
"""
_READ_INBOXES = """
SELECT w.place, coalesce(attempts, 0), coalesce(tried, 0), CASE WHEN (
    SELECT coalesce(sum(octet_length(body)), 0) FROM actors_posts p
    WHERE p.conversation = c.id AND number > w.after
) <= $5::bigint THEN ARRAY(
    SELECT (number, stamp, body)::actors_post FROM actors_posts p
    WHERE p.conversation = c.id AND number > w.after
) END FROM unnest($1::uuid[], $2::bytea[], $3::bigint[], $4::bigint[])
    WITH ORDINALITY w (id, owner, now, after, place)
JOIN actors_conversations c ON c.id = w.id AND actors_available(c, w.owner, w.now)
LEFT JOIN actors_inboxes i ON i.conversation = c.id
"""
_SCHEDULE = """
UPDATE actors_inboxes i SET attempts = s.attempts, tried = s.tried, not_before = s.not_before
FROM unnest($1::uuid[], $2::text[], $3::bigint[], $4::bigint[], $5::bigint[])
    s (id, lease_id, attempts, tried, not_before)
JOIN actors_conversations c ON c.id = s.id AND starts_with(holder, lease_id || '.')
WHERE i.conversation = s.id
"""
_SCHEDULE_UNLOCKED = f"""{_SCHEDULE} AND s.id = ANY (ARRAY(
    SELECT conversation FROM actors_inboxes WHERE conversation = ANY ($1) FOR UPDATE SKIP LOCKED
)) RETURNING s.id::text
"""
_TAKE_DUE = """
UPDATE actors_inboxes SET not_before = $4 WHERE conversation = ANY (ARRAY(
    SELECT conversation FROM actors_inboxes
    WHERE not_before <= $1 AND (tried > 0 OR newest <= $2 OR oldest <= $3) AND (
        SELECT $1 < expiry AND NOT actors_alive(holder) AND NOT actors_awaits_erasure(owner, serial)
        FROM actors_conversations WHERE id = conversation
    ) ORDER BY oldest LIMIT $5 FOR UPDATE SKIP LOCKED
)) RETURNING conversation::text, (SELECT owner FROM actors_conversations WHERE id = conversation)
"""


class Postgres:
    has_one_lock = False
    # Fewer than SQLite's, since the server can work on one batch while the loop deals with another.
    steps_in_a_batch = 128

    def __init__(self, address: Address, migrate: bool) -> None:
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            raise StoreError("PostgresStore needs asyncio or uvloop") from None
        # Turns and the heartbeat each have a connection of their own, and never wait for one.
        self._pools: list[Connections] = []
        self._steps = Connections(address, 1, self._pools)
        self._beats = Connections(address, 1, self._pools)
        self._fetch = Connections(address, 3, self._pools).fetch
        self._migrate = migrate

    async def open(self) -> None:
        prepare = partial(schema.prepare, migrate=self._migrate)
        await self._steps.run(prepare, writes=False, seconds=_MIGRATION_SECONDS)
        await self.exchange([])  # so that the first turn does not pay for learning the types

    def stop_waiting(self) -> None:
        """Cancellation is enough."""

    async def close(self) -> None:
        for connections in self._pools:
            await connections.close()

    async def ping(self) -> None:
        [(format,)] = await self._fetch(_PING)
        check_format(format)

    async def exchange(
        self, steps: list[Step[Write]], bulky: bool = False
    ) -> Sequence[Found[Stored] | Locked | None]:
        fetch = self._fetch if bulky else self._steps.fetch
        rows = await fetch(_EXCHANGE, [*map(_as_row, steps)], *_allowance(bulky), writes=True)
        return [_found(*row) for row in rows]

    async def look(
        self, steps: list[Step[Write]], bulky: bool = False
    ) -> Sequence[Found[Stored] | Locked | None]:
        rows = await self._fetch(_EXCHANGE, [*map(_as_row, steps)], *_allowance(bulky))
        return [_found(*row) for row in rows]

    async def heartbeat(self, worker: str, lease: int) -> Sequence[Notice]:
        return [Notice(*row) for row in await self._beats.fetch(_HEARTBEAT, worker, lease)]

    async def depart(self, worker: str) -> None:
        await self._beats.fetch("DELETE FROM actors_workers WHERE id = $1", worker)

    async def create(self, news: list[New[Write]]) -> Sequence[Refusal | None]:
        rows = await self._fetch("SELECT * FROM actors_create($1)", news, writes=True)
        return [refusal for (refusal,) in rows]

    async def delete(self, deletions: list[Deletion]) -> Sequence[int | Locked]:
        rows = await self._fetch("SELECT * FROM actors_delete($1)", deletions, writes=True)
        return [LOCKED if available is None else available for (available,) in rows]

    async def erase(self, owner: bytes | None) -> Erased:
        sql = "SELECT ids::text[], more FROM actors_erase($1, $2, $3)"
        [(ids, more)] = await self._fetch(sql, owner, *_SLICE, writes=True)
        if more and not ids:
            raise Locked(*LOCKED.args)
        return Erased(ids, more)

    async def purge(self, now: int) -> Purged:
        for _ in range(10):
            [row] = await self._fetch(_PURGE, now, *_SLICE, writes=True)
            ids, soonest, spared, more, awaits_erasure = row
            soonest = min(NEVER if soonest is None else soonest, now + SECOND if spared else NEVER)
            if ids or more or soonest > now:
                return Purged(ids, now if more else max(soonest, now), awaits_erasure)
            await anyio.sleep(0.02)  # what is due is locked, most likely for a moment
        return Purged([], now + 1, awaits_erasure)

    async def conversations(self, listings: list[Listing]) -> Sequence[Sequence[Listed]]:
        found: list[list[Listed]] = [[] for _ in listings]
        for place, *fields in await self._fetch("SELECT * FROM actors_list($1)", listings):
            found[place - 1].append(Listed(*fields))
        return found

    async def read_logs(
        self, reads: list[LogRead], bulky: bool = False
    ) -> Sequence[Excerpt | None]:
        found: list[Excerpt | None] = [None] * len(reads)
        sql = "SELECT * FROM actors_read_logs($1, $2, $3)"
        for place, *fields in await self._fetch(sql, reads, *_allowance(bulky)):
            found[place - 1] = Excerpt(*fields)
        return found

    async def locate(self, ids_and_aliases: list[tuple[str, str]]) -> Sequence[int | None]:
        return [position for (position,) in await self._fetch(_LOCATE, *_columns(ids_and_aliases))]

    async def read_metadata(self, subjects: list[Subject]) -> Sequence[AnnotationRow | None]:
        found: list[AnnotationRow | None] = [None] * len(subjects)
        for place, *fields in await self._fetch(_READ_METADATA, *_columns(subjects)):
            found[place - 1] = AnnotationRow(*fields)
        return found

    async def write_metadata(self, writes: list[MetadataWrite]) -> Sequence[bool | Locked]:
        rows = await self._fetch("SELECT * FROM actors_annotate($1)", writes, writes=True)
        return [LOCKED if written is None else written for (written,) in rows]

    async def publish(self, publications: list[Publication]) -> None:
        await self._fetch("SELECT actors_publish($1)", publications, writes=True)

    async def read_replies(
        self, reads: list[ReplyRead], bulky: bool = False
    ) -> Sequence[ReplyRecord | None]:
        found: list[ReplyRecord | None] = [None] * len(reads)
        sql, most = "SELECT * FROM actors_read_replies($1, $2)", bytes_for_each(len(reads), bulky)
        for place, id, *rest, events in await self._fetch(sql, reads, most):
            record = ReplyRecord("") if id is None else ReplyRecord(id, *rest)
            found[place - 1] = record._replace(events=events or (), is_bulky=events is None)
        return found

    async def ask_for(self, notices: list[Notice]) -> None:
        sql = """
            INSERT INTO actors_notices (worker, conversation, reply)
            SELECT split_part(reply, '.', 1), * FROM unnest($1::uuid[], $2::text[]) n (id, reply)
        """
        await self._fetch(sql, *_columns(notices), writes=True)

    async def post(self, postings: list[Posting]) -> Sequence[Posted | Locked | None]:
        sql = "SELECT * FROM actors_take_posts($1, $2, $3, $4)"
        limits = MOST_POSTS, MOST_POSTED_BYTES, POST_KEYS_LAST
        rows = await self._fetch(sql, postings, *limits, writes=True)
        return [LOCKED if outcome == "locked" else outcome for (outcome,) in rows]

    async def read_inboxes(
        self, reads: list[InboxRead], bulky: bool = False
    ) -> Sequence[Inbox | None]:
        found: list[Inbox | None] = [None] * len(reads)
        rows = await self._fetch(_READ_INBOXES, *_columns(reads), bytes_for_each(len(reads), bulky))
        for place, attempts, tried, posts in rows:
            found[place - 1] = Inbox(attempts, tried, posts or (), is_bulky=posts is None)
        return found

    async def schedule(self, schedules: list[Schedule]) -> None:
        # A batch that waited for one inbox while it held another would deadlock with a batch of
        # posts. So it passes over those that are locked, and each of them then waits alone.
        rows = await self._fetch(_SCHEDULE_UNLOCKED, *_columns(schedules), writes=True)
        done = {id for (id,) in rows}
        for schedule in schedules:
            if schedule.id not in done:
                await self._fetch(_SCHEDULE, *_columns([schedule]), writes=True)

    async def take_due(self, due: Due) -> Sequence[tuple[str, bytes]]:
        return [(id, owner) for id, owner in await self._fetch(_TAKE_DUE, *due)]


def _allowance(bulky: bool) -> tuple[int, int]:
    """How many bytes of messages one call may read, and how many the batch."""
    return (NEVER, NEVER) if bulky else (BULKY_BYTES, BATCH_BYTES)


def _columns(records: Sequence[tuple[object, ...]]) -> list[list[object]]:
    return [list(column) for column in zip(*records, strict=True)]


def _as_row(step: Step[Write]) -> tuple[object, ...]:
    """An `actors_step`."""
    known = step.known
    return (
        step.id,
        step.owner,
        step.now,
        step.expect,
        step.become,
        step.write,
        step.join,
        step.leave,
        step.notify,
        known and (known.receipts, known.generation, known.metadata_version, *known.newest()),
    )


def _found(
    outcome: str, swapped: bool, holder: str, alive: bool, waiting: list[str], stored: Any
) -> Found[Stored] | Locked | None:
    if outcome != "found":
        return LOCKED if outcome == "locked" else None
    if stored is not None:
        head, *rest = stored
        stored = Stored(Head(*head), *rest)
    return Found(swapped, holder, alive, waiting, stored)
