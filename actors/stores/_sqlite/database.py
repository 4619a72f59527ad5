"""The `Database` for SQLite."""

import os
import sqlite3
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from actors._durations import NEVER, SECOND
from actors._errors import StoreError
from actors.stores._durable.database import FORMAT, AnnotationRow, needs_migration
from actors.stores._protocol import (
    PURGE_CHUNK,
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
from actors.stores._sqlite import bulk, guard, inboxes, reading, replies, schema
from actors.stores._sqlite.connection import Connection
from actors.stores._sqlite.exchange import exchange, save
from actors.stores._sqlite.sql import ALIVE, AVAILABLE, IN_TIME, id_of, rows
from actors.stores._steps import worker_of

_MIGRATION_SECONDS = 600  # how long to wait for another worker's


class SQLite:
    has_server = False

    def __init__(self, path: Path, migrate: bool) -> None:
        self._migrate = migrate
        # Two, so that reading never waits for a flush or for another process's write lock.
        self._writer, self._reader = Connection(path), Connection(path)
        self._path = os.path.realpath(path)
        self._guarded = False

    async def open(self) -> None:
        writer, patience = self._writer, self._writer.patience
        if not self._migrate and not os.path.exists(self._path):  # connecting would create it
            raise StoreError(f"SQLite at {self._path}: there is no such file")
        found = await writer.run("bare", schema.format_of)  # before it touches a stranger's file
        if not self._migrate and found < FORMAT:
            raise needs_migration(found)
        await writer.run("bare", lambda db: db.execute("PRAGMA journal_mode = WAL").fetchall())
        writer.patience = _MIGRATION_SECONDS if found == 1 else patience
        await writer.run("write", schema.prepare)
        writer.patience, self._guarded = patience, True
        with suppress(OSError):  # a file system that lacks such locks still has SQLite's own
            guard.protect(self._path)

    def stop_waiting(self) -> None:
        self._writer.patience = self._reader.patience = 1

    async def close(self) -> None:
        self.stop_waiting()
        await self._reader.close()
        if self._guarded:
            with suppress(StoreError):
                await self._writer.run("bare", _truncate_log)
            guard.unprotect(self._path)
        await self._writer.close()
        guard.close_unused()

    async def exchange(self, steps: list[Step]) -> Sequence[Found | None]:
        flush = any(step.write is not None for step in steps)
        return await self._writer.run("write" if flush else "lease", lambda db: exchange(db, steps))

    async def look(self, steps: list[Step]) -> Sequence[Found | None]:
        return await self._reader.run("read", lambda db: exchange(db, steps))

    async def heartbeat(self, worker: str, lease: int) -> Sequence[Notice]:
        def work(db: sqlite3.Connection) -> list[Notice]:
            until = min(time.time_ns() + lease, NEVER)
            db.execute("REPLACE INTO workers VALUES (?, ?)", (worker, until))
            sql = "DELETE FROM notices WHERE worker = ? RETURNING conversation, reply"
            return [Notice(id_of(id), reply) for id, reply in db.execute(sql, [worker])]

        return await self._writer.run("lease", work)

    async def depart(self, worker: str) -> None:
        sql = "DELETE FROM workers WHERE id = :worker"
        await self._writer.run("lease", lambda db: rows(db, sql, worker=worker))

    async def create(self, news: list[New]) -> Sequence[Refusal | None]:
        return await self._writer.run("write", lambda db: _create(db, news))

    async def delete(self, owner: bytes, id: str | None, now: int) -> Sequence[str]:
        def work(db: sqlite3.Connection) -> list[str]:
            which = "owner = :owner" if id is None else AVAILABLE
            values: dict[str, Any] = {"id": id, "owner": owner, "now": now}
            sql = f"SELECT id FROM conversations WHERE {which} AND {IN_TIME}"
            available = rows(db, sql, **values)
            rows(db, f"DELETE FROM conversations WHERE {which}", **values)
            return [id_of(key) for (key,) in available]

        return await self._writer.run("write", work)

    async def purge(self, now: int) -> Purged:
        return await self._writer.run("write", lambda db: _purge(db, now))

    async def conversations(self, listing: Listing) -> Sequence[Listed]:
        which = "id = :id AND" if listing.id else "name = :name AND" if listing.name else ""
        sql = f"""
            SELECT id, name, created, updated, expiry, recency, iif({ALIVE}, holder, ''), metadata
            FROM conversations WHERE rowid IN (
                SELECT rowid FROM conversations
                WHERE {which} owner = :owner AND recency < :before AND {IN_TIME}
                ORDER BY recency DESC LIMIT :limit
            ) ORDER BY recency DESC
        """
        found = await self._reader.run("read", lambda db: rows(db, sql, **listing._asdict()))
        return [Listed(id_of(id), *rest) for id, *rest in found]

    async def read_log(self, read: LogRead) -> Excerpt | None:
        sql = f"""
            SELECT generation, next_position, CASE WHEN generation <> :generation THEN
                coalesce((SELECT outline FROM outlines WHERE conversation = id), '')
            END FROM conversations WHERE {AVAILABLE}
        """

        def work(db: sqlite3.Connection) -> Excerpt | None:
            for generation, next_position, outline in rows(db, sql, **read._asdict()):
                messages = reading.said_in(db, read.id, read.stretches, read.backwards)
                return Excerpt(generation, next_position, outline, messages)
            return None

        return await self._reader.run("read", work)

    async def locate(self, id: str, alias: str) -> int | None:
        sql = "SELECT position FROM messages WHERE conversation = :id AND alias = :alias"
        found = await self._reader.run("read", lambda db: rows(db, sql, id=id, alias=alias))
        return found[0][0] if found else None

    async def read_metadata(self, subject: Subject) -> AnnotationRow | None:
        sql = f"SELECT metadata_version, NULL, metadata, NULL FROM conversations WHERE {AVAILABLE}"
        if subject.position is not None:
            sql = f"""
                SELECT generation, alias, m.metadata, iif(m.metadata IS NULL, body, NULL)
                FROM conversations LEFT JOIN messages m
                ON conversation = id AND position = :position WHERE {AVAILABLE}
            """
        found = await self._reader.run("read", lambda db: rows(db, sql, **subject._asdict()))
        return AnnotationRow(*found[0]) if found else None

    async def write_metadata(self, subject: Subject, version: int, metadata: bytes) -> bool:
        values = subject._asdict() | {"version": version, "metadata": metadata}
        return await self._writer.run("write", lambda db: _write_metadata(db, values))

    async def publish(self, publications: list[Publication]) -> None:
        # Not flushed, since a power cut ends the readers too.
        await self._writer.run("lease", lambda db: replies.publish(db, publications))

    async def read_replies(self, reads: list[ReplyRead]) -> Sequence[ReplyRecord | None]:
        return await self._reader.run("read", lambda db: replies.read(db, reads))

    async def ask_for(self, notices: list[Notice]) -> None:
        values = [(worker_of(reply or ""), bulk.key(id), reply) for id, reply in notices]
        sql = "INSERT INTO notices SELECT * FROM {rows}"
        await self._writer.run("lease", lambda db: bulk.execute(db, sql, values))

    async def post(self, postings: list[Posting]) -> Sequence[Posted | None]:
        return await self._writer.run("write", lambda db: [inboxes.post(db, p) for p in postings])

    async def read_inboxes(self, reads: list[InboxRead]) -> Sequence[Inbox | None]:
        return await self._reader.run("read", lambda db: [inboxes.read(db, r) for r in reads])

    async def schedule(self, schedules: list[Schedule]) -> None:
        await self._writer.run("lease", lambda db: inboxes.schedule(db, schedules))

    async def take_due(self, due: Due) -> Sequence[tuple[str, bytes]]:
        if not await self._reader.run("read", lambda db: inboxes.any_due(db, due)):
            return []  # so that an idle worker never takes the write lock for this
        return await self._writer.run("lease", lambda db: inboxes.take_due(db, due))


def _truncate_log(db: sqlite3.Connection) -> None:
    """Deleted text lingers there until then."""
    db.execute("PRAGMA busy_timeout = 1000")
    db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()


def _create(db: sqlite3.Connection, news: list[New]) -> list[Refusal | None]:
    [(total,)] = rows(db, "SELECT conversations FROM counters")
    refusals: list[Refusal | None] = []
    created: list[tuple[tuple[bytes, str, str], Write]] = []
    for new in news:
        refusals.append(_refusal(db, new, total + len(created)))
        if refusals[-1] is None:
            key = bulk.key(new.id)
            db.execute(
                "INSERT INTO conversations (id, owner, name, created, deadline) VALUES (?,?,?,?,?)",
                (key, new.owner, new.name, new.created, new.deadline),
            )
            for stamp, body in new.posts:
                inboxes.add(db, key, stamp, body)
            created.append(((key, "", ""), new.write))
    db.execute("UPDATE counters SET conversations = ?", [total + len(created)])
    save(db, created)
    return refusals


def _refusal(db: sqlite3.Connection, new: New, total: int) -> Refusal | None:
    owned = "SELECT count(*) FROM conversations WHERE owner = ?"
    if new.name and db.execute(f"{owned} AND name = ?", (new.owner, new.name)).fetchone()[0]:
        return "name"
    if new.max_per_owner and db.execute(owned, [new.owner]).fetchone()[0] >= new.max_per_owner:
        return "max_per_owner"
    if new.max_conversations and total >= new.max_conversations:
        return "max_conversations"
    return None


def _purge(db: sqlite3.Connection, now: int) -> Purged:
    rows(db, "DELETE FROM workers WHERE until <= :clock")
    rows(db, "DELETE FROM notices WHERE worker NOT IN (SELECT id FROM workers)")
    sql = f"""
        DELETE FROM conversations WHERE rowid IN (
            SELECT rowid FROM conversations WHERE expiry <= :now AND NOT {IN_TIME} LIMIT :most
        ) RETURNING id
    """
    ids = [id_of(id) for (id,) in rows(db, sql, now=now, most=PURGE_CHUNK)]
    if replies.purge(db, now) | inboxes.purge_keys(db, now) or len(ids) == PURGE_CHUNK:
        return Purged(ids, now)
    [(soonest,)] = rows(db, "SELECT min(expiry) FROM conversations")
    soonest = NEVER if soonest is None else soonest
    return Purged(ids, soonest if soonest > now else now + SECOND)  # a running turn spared one


def _write_metadata(db: sqlite3.Connection, values: dict[str, Any]) -> bool:
    if values["position"] is None:
        sql = f"""
            UPDATE conversations SET metadata = :metadata, metadata_version = :version + 1
            WHERE {AVAILABLE} AND metadata_version = :version RETURNING 1
        """
        return bool(rows(db, sql, **values))
    sql = f"""
        UPDATE conversations SET generation = :version + 1
        WHERE {AVAILABLE} AND generation = :version RETURNING 1
    """
    if not rows(db, sql, **values):
        return False
    sql = """
        UPDATE messages SET metadata = :metadata
        WHERE conversation = :id AND position = :position RETURNING 1
    """
    return bool(rows(db, sql, **values))
