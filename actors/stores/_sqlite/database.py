"""The `Database` for SQLite."""

import os
import sqlite3
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from actors._durations import NEVER
from actors._errors import StoreError
from actors.stores import _protocol as protocol
from actors.stores._durable.admin import Admin
from actors.stores._durable.batch_size import BatchSize
from actors.stores._durable.database import (
    FORMAT,
    MIGRATION_SECONDS,
    Answer,
    StoredExcerpt,
    StoredRecords,
    StoredSkim,
    Write,
    needs_migration,
)
from actors.stores._sqlite import bulk, guard, schema
from actors.stores._sqlite.admin import SQLiteAdmin
from actors.stores._sqlite.connection import Access, Connection, Work
from actors.stores._sqlite.sql import id_of
from actors.stores._sqlite.tables import catalog, erasure, keys, reading, records, watches
from actors.stores._sqlite.tables.exchange import exchange
from actors.stores._sqlite.tables.handover import hand_over
from actors.stores._sqlite.tables.skimming import skim_logs
from actors.stores._steps import Commit, Step
from actors.stores._watching import Polled, WatchPoll

T = TypeVar("T")


class SQLite:
    has_one_lock = True
    # Its thread and the event loop take turns at the GIL, so smaller batches only add flushes.
    steps_in_a_batch = BatchSize(least=256)

    def __init__(self, path: Path, migrate: bool, header: bytes) -> None:
        self._migrate, self._header = migrate, header
        # Two connections, so that reading never waits for a flush or for another process's write
        # lock.
        self._writer, self._reader = Connection(path), Connection(path)
        self.admin: Admin = SQLiteAdmin(path, self._writer)
        self._path = os.path.realpath(path)
        self._guarded = False

    async def open(self) -> None:
        writer, patience = self._writer, self._writer.patience
        if not self._migrate and not os.path.exists(self._path):  # connecting would create it
            raise StoreError(f"SQLite at {self._path}: there is no such file")
        found = await writer.run("bare", schema.format_of)
        if not self._migrate and found < FORMAT:
            raise needs_migration(found)
        await writer.run("bare", lambda db: db.execute("PRAGMA journal_mode = WAL").fetchall())
        writer.patience = MIGRATION_SECONDS if 0 < found < FORMAT else patience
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
            guard.unprotect(self._path)
        await self._writer.close()
        guard.close_unused()

    async def ping(self) -> None:
        await self._writer.run("lease", schema.check_usable)

    async def exchange(self, steps: list[Step[Write]], large: bool = False) -> Sequence[Answer]:
        if any(isinstance(step, Commit) for step in steps):
            return await self._write(lambda db: exchange(db, steps, large))
        return await self._writer.run("lease", lambda db: exchange(db, steps, large))

    async def look(self, steps: list[Step[Write]]) -> Sequence[Answer]:
        return await self._read(lambda db: exchange(db, steps, large=False))

    async def heartbeat(self, worker: str, lease: int) -> protocol.Beat:
        def work(db: sqlite3.Connection) -> protocol.Beat:
            now = time.time_ns()
            until = min(now + lease, NEVER)
            db.execute(
                "REPLACE INTO actors_workers VALUES (?, ?, ?)", (worker, until, self._header)
            )
            sql = "DELETE FROM actors_notices WHERE worker = ? RETURNING conversation, subject"
            found = db.execute(sql, [worker]).fetchall()
            return protocol.Beat(now, [protocol.Notice(worker, id_of(id), s) for id, s in found])

        return await self._writer.run("lease", work)

    async def notify(self, notices: list[protocol.Notice]) -> None:
        values = [(worker, bulk.key(id), subject) for worker, id, subject in notices]
        sql = "INSERT INTO actors_notices SELECT * FROM {rows}"
        await self._writer.run("lease", lambda db: bulk.execute(db, sql, values))

    async def create(self, news: list[protocol.New[Write]]) -> Sequence[protocol.Refusal | None]:
        return await self._write(lambda db: catalog.create(db, news))

    async def conversations(
        self, listings: list[protocol.Listing]
    ) -> Sequence[Sequence[protocol.Listed]]:
        return await self._read(lambda db: [catalog.listed(db, each) for each in listings])

    async def write_metadata(self, writes: list[protocol.MetadataWrite]) -> Sequence[bool]:
        return await self._write(lambda db: [catalog.write_metadata(db, each) for each in writes])

    async def hand_over(self, handovers: list[protocol.Handover]) -> Sequence[protocol.Handed]:
        return await self._writer.run("write", lambda db: [hand_over(db, h) for h in handovers])

    async def delete(self, deletions: list[protocol.Deletion]) -> Sequence[int]:
        return await self._writer.run(
            "write", lambda db: [erasure.delete(db, d) for d in deletions]
        )

    async def erase(self, owner: bytes | None) -> protocol.Erased:
        return await self._writer.run("write", lambda db: erasure.erase(db, owner))

    async def purge(self, now: int) -> protocol.Purged:
        return await self._writer.run("write", lambda db: erasure.purge(db, now))

    async def read_logs(
        self, reads: list[protocol.LogRead], large: bool = False
    ) -> Sequence[StoredExcerpt | None]:
        return await self._read(lambda db: reading.excerpts(db, reads, large))

    async def skim(self, skim: protocol.Skim) -> Sequence[StoredSkim]:
        return await self._read(lambda db: skim_logs(db, skim))

    async def read_records(
        self, reads: list[protocol.RecordRead], large: bool = False
    ) -> Sequence[StoredRecords | None]:
        return await self._read(lambda db: records.read(db, reads, large))

    async def edit_records(
        self, edits: list[protocol.RecordEdit]
    ) -> Sequence[protocol.Edited | None]:
        access: Access = "write" if any(edit.is_durable for edit in edits) else "lease"
        return await self._write(lambda db: records.edit(db, edits), access)

    async def find_due(self, search: protocol.DueSearch) -> Sequence[protocol.Due]:
        return await self._read(lambda db: records.find_due(db, search))

    async def poll_watches(self, poll: WatchPoll) -> Polled:
        if poll.lasts is None and not poll.seen:
            return await self._read(lambda db: watches.poll(db, poll))
        return await self._writer.run("lease", lambda db: watches.poll(db, poll))

    async def _read(self, work: Work[T]) -> T:
        return await self._reader.run("read", work)

    async def _write(self, work: Work[T], access: Access = "write") -> T:
        """Run work that stores values, after recording this worker's key in `actors_keys`."""

        def noted(db: sqlite3.Connection) -> T:
            keys.note(db, self._header)
            return work(db)

        return await self._writer.run(access, noted)
