"""The `Database` for SQLite."""

import os
import sqlite3
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from actors._durations import NEVER
from actors._errors import StoreError
from actors.stores._durable.database import (
    FORMAT,
    AnnotationRow,
    MetadataWrite,
    Stored,
    Write,
    bytes_for_each,
    needs_migration,
)
from actors.stores._protocol import (
    Deletion,
    Due,
    Erased,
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
)
from actors.stores._sqlite import bulk, guard, schema
from actors.stores._sqlite.connection import Connection
from actors.stores._sqlite.sql import id_of, rows
from actors.stores._sqlite.tables import catalog, erasure, inboxes, reading, replies
from actors.stores._sqlite.tables.exchange import exchange
from actors.stores._steps import worker_of

_MIGRATION_SECONDS = 600  # how long to wait for another worker's


class SQLite:
    has_one_lock = True
    # Its thread and the event loop take turns at the GIL, so smaller batches only add flushes.
    steps_in_a_batch = 256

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

    async def ping(self) -> None:
        await self._writer.run("lease", schema.check_usable)

    async def exchange(
        self, steps: list[Step[Write]], bulky: bool = False
    ) -> Sequence[Found[Stored] | None]:
        flush = any(step.write is not None for step in steps)
        return await self._writer.run(
            "write" if flush else "lease", lambda db: exchange(db, steps, bulky)
        )

    async def look(
        self, steps: list[Step[Write]], bulky: bool = False
    ) -> Sequence[Found[Stored] | None]:
        return await self._reader.run("read", lambda db: exchange(db, steps, bulky))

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

    async def create(self, news: list[New[Write]]) -> Sequence[Refusal | None]:
        return await self._writer.run("write", lambda db: catalog.create(db, news))

    async def delete(self, deletions: list[Deletion]) -> Sequence[int]:
        return await self._writer.run(
            "write", lambda db: [erasure.delete(db, d) for d in deletions]
        )

    async def erase(self, owner: bytes | None) -> Erased:
        return await self._writer.run("write", lambda db: erasure.erase(db, owner))

    async def purge(self, now: int) -> Purged:
        return await self._writer.run("write", lambda db: erasure.purge(db, now))

    async def conversations(self, listings: list[Listing]) -> Sequence[Sequence[Listed]]:
        return await self._reader.run("read", lambda db: [catalog.listed(db, x) for x in listings])

    async def read_logs(
        self, reads: list[LogRead], bulky: bool = False
    ) -> Sequence[Excerpt | None]:
        return await self._reader.run("read", lambda db: reading.excerpts(db, reads, bulky))

    async def locate(self, ids_and_aliases: list[tuple[str, str]]) -> Sequence[int | None]:
        return await self._reader.run(
            "read", lambda db: [catalog.locate(db, *x) for x in ids_and_aliases]
        )

    async def read_metadata(self, subjects: list[Subject]) -> Sequence[AnnotationRow | None]:
        return await self._reader.run(
            "read", lambda db: [catalog.read_metadata(db, s) for s in subjects]
        )

    async def write_metadata(self, writes: list[MetadataWrite]) -> Sequence[bool]:
        return await self._writer.run(
            "write", lambda db: [catalog.write_metadata(db, w) for w in writes]
        )

    async def publish(self, publications: list[Publication]) -> None:
        # Not flushed, since a power cut ends the readers too.
        await self._writer.run("lease", lambda db: replies.publish(db, publications))

    async def read_replies(
        self, reads: list[ReplyRead], bulky: bool = False
    ) -> Sequence[ReplyRecord | None]:
        most = bytes_for_each(len(reads), bulky)
        return await self._reader.run("read", lambda db: replies.read(db, reads, most))

    async def ask_for(self, notices: list[Notice]) -> None:
        values = [(worker_of(reply or ""), bulk.key(id), reply) for id, reply in notices]
        sql = "INSERT INTO notices SELECT * FROM {rows}"
        await self._writer.run("lease", lambda db: bulk.execute(db, sql, values))

    async def post(self, postings: list[Posting]) -> Sequence[Posted | None]:
        return await self._writer.run("write", lambda db: [inboxes.post(db, p) for p in postings])

    async def read_inboxes(
        self, reads: list[InboxRead], bulky: bool = False
    ) -> Sequence[Inbox | None]:
        most = bytes_for_each(len(reads), bulky)
        return await self._reader.run("read", lambda db: [inboxes.read(db, r, most) for r in reads])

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
