"""The SQL for PostgreSQL. A save succeeds only for rows whose `revision` is as it was loaded."""

from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import anyio

from actors.stores._durable.database import RETRY, Listed, New, Stored, Wanted, check_format
from actors.stores._durable.rows import UNCHANGED, MessageRow, Row, Step, decide
from actors.stores._postgres.connections import Connections
from actors.stores._protocol import NEVER, PURGE_CHUNK, Purged

_SCHEMA = files(__package__).joinpath("schema.sql").read_text(encoding="utf-8")
_SCHEMA_LOCK = int.from_bytes(b"CvActors")

# Not now(), which stands still for a whole transaction.
_LOAD = """
SELECT id::text, owner, expires, version, fence, holder, until, hold, line, committed, revision,
    (SELECT (extract(epoch FROM clock_timestamp()) * 1e6)::bigint * 1000) AS clock
FROM actors_conversations WHERE id = ANY ($1::uuid[])
"""
_SAVE = f"SELECT actors_save({', '.join(f'${n}' for n in range(1, 24))})::text[]"
_READ = """
SELECT w.n, c.deadline, c.expires, c.version, c.next_position, c.remembered, c.keys,
    CASE WHEN c.version <> w.version THEN c.metadata END,
    ARRAY(SELECT (position, time, origin, body) FROM actors_remembered(c.id, c.remembered, w.since))
FROM unnest($1::uuid[], $2::bytea[], $3::bigint[], $4::bigint[])
    WITH ORDINALITY AS w (id, owner, version, since, n)
JOIN actors_conversations c ON c.id = w.id AND c.owner = w.owner
"""
_PURGE = """
WITH purged AS (
    DELETE FROM actors_conversations WHERE id = ANY (ARRAY(
        SELECT id FROM actors_conversations WHERE expires <= $1 ORDER BY expires, id LIMIT $2
        FOR UPDATE SKIP LOCKED
    )) RETURNING id
)
SELECT ARRAY(SELECT id::text FROM purged), (
    SELECT expires FROM actors_conversations WHERE id NOT IN (SELECT id FROM purged)
    ORDER BY expires LIMIT 1
)
"""
_TRANSCRIPT = """
SELECT ARRAY(
    SELECT (position, time, origin, body) FROM actors_messages
    WHERE conversation = $1 AND position >= $4 AND (origin = position) IS TRUE
    ORDER BY position LIMIT $5
) FROM actors_conversations WHERE id = $1 AND owner = $2 AND expires > $3
"""


class Postgres:
    def __init__(self, dsn: str) -> None:
        self._connections = Connections(dsn)
        self._fetch = self._connections.fetch

    async def open(self) -> None:
        await self._connections.run(_prepare, writes=False)

    def hurry(self) -> None:
        """Cancellation is enough."""

    async def close(self) -> None:
        await self._connections.close()

    async def exchange(self, steps: list[Step]) -> list[object]:
        found = await self._fetch(_LOAD, [step.id for step in steps])
        rows = {record["id"]: Row(*record[:-2]) for record in found}
        results = decide(steps, rows, found[0]["clock"] if found else 0)
        changed = [row for row in rows.values() if row.changed]
        if not changed:
            return results
        skipped = await self._save(changed, {record["id"]: record["revision"] for record in found})
        return [RETRY if s.id in skipped else r for s, r in zip(steps, results, strict=True)]

    async def _save(self, rows: list[Row], revisions: dict[str, int]) -> set[str]:
        updates = [
            (
                r.id,
                revisions[r.id],
                r.version,
                *r.lease(),
                *(r.content.columns if r.content else UNCHANGED),
            )
            for r in rows
        ]
        erased = [(r.id, *span) for r in rows if r.content for span in r.content.erased]
        inserted = [(r.id, *message) for r in rows if r.content for message in r.content.inserted]
        columns = *_columns(updates, 15), *_columns(erased, 3), *_columns(inserted, 5)
        [(skipped,)] = await self._fetch(_SAVE, *columns, writes=True)
        return set(skipped)

    async def create(self, news: list[New]) -> Sequence[object]:
        caps = news[0].caps  # a backend serves one supervisor
        sql = "SELECT * FROM actors_create($1, $2, $3, $4, $5, $6, $7, $8)"
        limits = [None if cap is None else min(cap, NEVER) for cap in caps]
        *columns, _ = _columns(news, len(New._fields))
        counts = await self._fetch(sql, *columns, *limits, writes=True)
        return [caps.refusal(total, owned) for total, owned in counts]

    async def read(self, wanted: list[Wanted]) -> Sequence[Stored | None]:
        records = await self._fetch(_READ, *_columns(wanted, 4))
        found = {n: Stored(*values) for n, *values in records}
        return [found.get(n) for n in range(1, len(wanted) + 1)]

    async def delete(self, owner: bytes, id: str, now: int) -> bool:
        sql = "DELETE FROM actors_conversations WHERE id = $1 AND owner = $2 AND expires > $3"
        return bool(await self._fetch(f"{sql} RETURNING 1", id, owner, now, writes=True))

    async def delete_all(self, owner: bytes, now: int) -> list[str]:
        sql = "DELETE FROM actors_conversations WHERE owner = $1 RETURNING id::text, expires"
        return [id for id, expires in await self._fetch(sql, owner, writes=True) if expires > now]

    async def purge(self, now: int) -> Purged:
        for _ in range(10):
            [(ids, next_expiry)] = await self._fetch(_PURGE, now, PURGE_CHUNK, writes=True)
            if ids or (next_expiry or NEVER) > now:
                return Purged(ids, next_expiry or NEVER)
            await anyio.sleep(0.02)  # what is due is locked, most likely by another worker's purge
        return Purged([], now + 1)

    async def conversations(self, owner: bytes, before: int, limit: int, now: int) -> list[Listed]:
        sql = (
            "SELECT id::text, created, updated, expires, metadata, recency"
            " FROM actors_conversations WHERE owner = $1 AND recency < $2 AND expires > $3"
            " ORDER BY recency DESC LIMIT $4"
        )
        return [Listed(*record) for record in await self._fetch(sql, owner, before, now, limit)]

    async def transcript(
        self, owner: bytes, id: str, start: int, limit: int, now: int
    ) -> Sequence[MessageRow] | None:
        found = await self._fetch(_TRANSCRIPT, id, owner, now, start, limit)
        return list(found[0][0]) if found else None


async def _prepare(db: Any) -> None:
    # The lock is the transaction's, since PgBouncer would share a session's between clients.
    async with db.transaction(isolation="read_committed"):
        await db.execute(f"SELECT pg_advisory_xact_lock({_SCHEMA_LOCK})")
        exists = await db.fetchval(
            "SELECT 1 FROM pg_class WHERE relname = 'actors_store' AND pg_table_is_visible(oid)"
        )
        if not exists:
            await db.execute(_SCHEMA)
        check_format(await db.fetchval("SELECT format FROM actors_store"))


def _columns(rows: Sequence[tuple[Any, ...]], width: int) -> list[list[Any]]:
    return [list(column) for column in zip(*rows, strict=True)] or [[]] * width
