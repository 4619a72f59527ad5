"""The `Database` for PostgreSQL. Each call is one statement, and so one round trip."""

import asyncio
from collections.abc import Sequence
from functools import partial
from typing import Any

import anyio

from actors._durations import NEVER, SECOND
from actors._errors import StoreError
from actors.stores._durable.database import LOCKED, AnnotationRow
from actors.stores._postgres import schema
from actors.stores._postgres.address import Address
from actors.stores._postgres.connections import Connections
from actors.stores._protocol import (
    KEPT_FOR,
    MOST_POSTED_BYTES,
    MOST_POSTS,
    POST_KEYS_LAST,
    PURGE_CHUNK,
    Due,
    Excerpt,
    Found,
    Head,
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
    Stored,
    Subject,
)

_MIGRATION_SECONDS = 600
_PURGED_AT_ONCE = 5000  # replies or keys

_EXCHANGE = "SELECT * FROM actors_exchange($1)"
_IN_TIME = "actors_in_time($1, expiry, deadline, holder)"
_AVAILABLE = f"owner = $2 AND id = $3 AND {_IN_TIME}"
_HEARTBEAT = f"""
WITH beat AS (
    INSERT INTO actors_workers VALUES ($1, actors_clock() + least($2, {NEVER // 2}))
    ON CONFLICT (id) DO UPDATE SET until = excluded.until
)
DELETE FROM actors_notices WHERE worker = $1 RETURNING conversation::text, reply
"""
_PURGE = f"""
WITH dead AS (
    DELETE FROM actors_workers WHERE id = ANY (ARRAY(
        SELECT id FROM actors_workers WHERE until <= actors_clock() FOR UPDATE SKIP LOCKED
    ))
), unread AS (
    DELETE FROM actors_notices WHERE worker NOT IN (SELECT id FROM actors_workers)
), orphaned AS (
    UPDATE actors_replies SET until = $1::bigint + {KEPT_FOR} WHERE (conversation, id) IN (
        SELECT conversation, id FROM actors_replies WHERE until IS NULL AND NOT actors_alive(id)
        FOR UPDATE SKIP LOCKED
    )
), over AS (
    DELETE FROM actors_replies WHERE (conversation, id) IN (
        SELECT conversation, id FROM actors_replies WHERE until <= $1
        ORDER BY until LIMIT {_PURGED_AT_ONCE} FOR UPDATE SKIP LOCKED
    ) RETURNING id
), old_keys AS (
    DELETE FROM actors_post_keys WHERE (conversation, key) IN (
        SELECT conversation, key FROM actors_post_keys WHERE stamp <= $1::bigint - {POST_KEYS_LAST}
        ORDER BY stamp LIMIT {_PURGED_AT_ONCE} FOR UPDATE SKIP LOCKED
    ) RETURNING key
), purged AS (
    DELETE FROM actors_conversations WHERE id = ANY (ARRAY(
        SELECT id FROM actors_conversations WHERE expiry <= $1 AND NOT {_IN_TIME}
        ORDER BY expiry LIMIT $2 FOR UPDATE SKIP LOCKED
    )) RETURNING id
)
SELECT ARRAY(SELECT id::text FROM purged), (
    SELECT expiry FROM actors_conversations
    WHERE id NOT IN (SELECT id FROM purged) AND (expiry > $1 OR NOT {_IN_TIME})
    ORDER BY expiry LIMIT 1
), EXISTS (SELECT FROM actors_conversations WHERE expiry <= $1 AND {_IN_TIME}),
{_PURGED_AT_ONCE} IN ((SELECT count(*) FROM over), (SELECT count(*) FROM old_keys))
"""
_LIST = f"""
SELECT id::text, name, created, updated, expiry, recency,
    CASE WHEN actors_alive(holder) THEN holder ELSE '' END, metadata
FROM actors_conversations WHERE owner = $2 AND recency < $3 AND {_IN_TIME} {{also}}
ORDER BY recency DESC LIMIT $4
"""
_READ_LOG = f"""
SELECT generation, next_position, CASE WHEN generation <> $4 THEN
    coalesce((SELECT outline FROM actors_outlines WHERE conversation = id), '')
END, actors_said(id, $5, $6) FROM actors_conversations WHERE {_AVAILABLE}
"""
_CONVERSATION_METADATA = f"""
SELECT metadata_version, NULL, metadata, NULL FROM actors_conversations WHERE {_AVAILABLE}
"""
_MESSAGE_METADATA = f"""
SELECT generation, alias, m.metadata, CASE WHEN m.metadata IS NULL THEN body END
FROM actors_conversations LEFT JOIN actors_messages m ON conversation = id AND position = $4
WHERE {_AVAILABLE}
"""
_READ_INBOXES = """
SELECT w.place, coalesce(attempts, 0), coalesce(tried, 0), ARRAY(
    SELECT (number, stamp, body)::actors_post FROM actors_posts p
    WHERE p.conversation = c.id AND number > w.after
) FROM unnest($1::uuid[], $2::bytea[], $3::bigint[], $4::bigint[])
    WITH ORDINALITY w (id, owner, now, after, place)
JOIN actors_conversations c ON c.id = w.id AND c.owner = w.owner
    AND actors_in_time(w.now, expiry, deadline, holder)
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
        SELECT $1 < expiry AND NOT actors_alive(holder) FROM actors_conversations
        WHERE id = conversation
    ) ORDER BY oldest LIMIT $5 FOR UPDATE SKIP LOCKED
)) RETURNING conversation::text, (SELECT owner FROM actors_conversations WHERE id = conversation)
"""


class Postgres:
    has_server = True

    def __init__(self, address: Address, migrate: bool) -> None:
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            raise StoreError("PostgresStore needs asyncio or uvloop") from None
        # Turns and the heartbeat each have a connection of their own, and never wait for one.
        self._steps, self._beats = Connections(address, 1), Connections(address, 1)
        self._others = Connections(address, 3)
        self._fetch = self._others.fetch
        self._migrate = migrate

    async def open(self) -> None:
        prepare = partial(schema.prepare, migrate=self._migrate)
        await self._steps.run(prepare, writes=False, seconds=_MIGRATION_SECONDS)
        await self.exchange([])  # so that the first turn does not pay for learning the types

    def stop_waiting(self) -> None:
        """Cancellation is enough."""

    async def close(self) -> None:
        for connections in self._steps, self._beats, self._others:
            await connections.close()

    async def exchange(self, steps: list[Step]) -> Sequence[Found | Locked | None]:
        return [_found(*row) for row in await self._steps.fetch(_EXCHANGE, steps, writes=True)]

    async def look(self, steps: list[Step]) -> Sequence[Found | Locked | None]:
        return [_found(*row) for row in await self._fetch(_EXCHANGE, steps)]

    async def heartbeat(self, worker: str, lease: int) -> Sequence[Notice]:
        return [Notice(*row) for row in await self._beats.fetch(_HEARTBEAT, worker, lease)]

    async def depart(self, worker: str) -> None:
        await self._beats.fetch("DELETE FROM actors_workers WHERE id = $1", worker)

    async def create(self, news: list[New]) -> Sequence[Refusal | None]:
        rows = await self._fetch("SELECT * FROM actors_create($1)", news, writes=True)
        return [refusal for (refusal,) in rows]

    async def delete(self, owner: bytes, id: str | None, now: int) -> Sequence[str]:
        which, values = ("owner = $2", [owner]) if id is None else (_AVAILABLE, [owner, id])
        sql = f"DELETE FROM actors_conversations WHERE {which} RETURNING id::text, {_IN_TIME}"
        rows = await self._fetch(sql, now, *values, writes=True)
        return [id for id, available in rows if available]

    async def purge(self, now: int) -> Purged:
        for _ in range(10):
            [(ids, soonest, spared, more)] = await self._fetch(
                _PURGE, now, PURGE_CHUNK, writes=True
            )
            soonest = min(NEVER if soonest is None else soonest, now + SECOND if spared else NEVER)
            if ids or more or soonest > now:
                return Purged(ids, now if more else max(soonest, now))
            await anyio.sleep(0.02)  # what is due is locked, most likely by another worker's purge
        return Purged([], now + 1)

    async def conversations(self, listing: Listing) -> Sequence[Listed]:
        values: list[object] = [listing.now, listing.owner, listing.before, listing.limit]
        also = ""
        if only := listing.id or listing.name:
            also = "AND id = $5" if listing.id else "AND name = $5"
            values.append(only)
        return [Listed(*row) for row in await self._fetch(_LIST.format(also=also), *values)]

    async def read_log(self, read: LogRead) -> Excerpt | None:
        values = read.now, read.owner, read.id, read.generation, list(read.stretches)
        found = await self._fetch(_READ_LOG, *values, read.backwards)
        return Excerpt(*found[0]) if found else None

    async def locate(self, id: str, alias: str) -> int | None:
        sql = "SELECT position FROM actors_messages WHERE conversation = $1 AND alias = $2"
        found = await self._fetch(sql, id, alias)
        return found[0][0] if found else None

    async def read_metadata(self, subject: Subject) -> AnnotationRow | None:
        values = subject.now, subject.owner, subject.id
        if subject.position is None:
            found = await self._fetch(_CONVERSATION_METADATA, *values)
        else:
            found = await self._fetch(_MESSAGE_METADATA, *values, subject.position)
        return AnnotationRow(*found[0]) if found else None

    async def write_metadata(self, subject: Subject, version: int, metadata: bytes) -> bool:
        sql = "SELECT actors_annotate($1, $2, $3, $4, $5, $6)"
        [(written,)] = await self._fetch(sql, *subject, version, metadata, writes=True)
        if written is None:
            raise Locked(*LOCKED.args)
        return bool(written)

    async def publish(self, publications: list[Publication]) -> None:
        await self._fetch("SELECT actors_publish($1)", publications, writes=True)

    async def read_replies(self, reads: list[ReplyRead]) -> Sequence[ReplyRecord | None]:
        found: list[ReplyRecord | None] = [None] * len(reads)
        rows = await self._fetch("SELECT * FROM actors_read_replies($1)", reads)
        for place, id, *rest in rows:
            found[place - 1] = ReplyRecord("") if id is None else ReplyRecord(id, *rest)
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

    async def read_inboxes(self, reads: list[InboxRead]) -> Sequence[Inbox | None]:
        found: list[Inbox | None] = [None] * len(reads)
        for place, *fields in await self._fetch(_READ_INBOXES, *_columns(reads)):
            found[place - 1] = Inbox(*fields)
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


def _columns(records: Sequence[tuple[object, ...]]) -> list[list[object]]:
    return [list(column) for column in zip(*records, strict=True)]


def _found(
    outcome: str, swapped: bool, holder: str, alive: bool, waiting: list[str], stored: Any
) -> Found | Locked | None:
    if outcome != "found":
        return LOCKED if outcome == "locked" else None
    if stored is not None:
        head, *rest = stored
        stored = Stored(Head(*head), *rest)
    return Found(swapped, holder, alive, waiting, stored)
