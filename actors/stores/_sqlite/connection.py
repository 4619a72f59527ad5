"""One SQLite connection and the thread that uses it: transactions, lock waits and errors.

It is the standard library's SQLite, because that is the copy that applications use. Two copies in
one process cannot see each other's locks.
"""

import os
import random
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Literal, TypeVar

from actors._errors import CommitUnknown, StoreError
from actors._runtime import Waiter, current_runtime, wake
from actors.stores._protocol import Unreachable

T = TypeVar("T")
Work = Callable[[sqlite3.Connection], T]
# A "lease" write is not flushed: a power cut that loses it also ends whoever held the lease.
Access = Literal["read", "lease", "write", "bare"]

_LOG_BYTES = 4 * 2**20
_CAUSES = {
    sqlite3.SQLITE_FULL: "the disk is full",
    sqlite3.SQLITE_READONLY: "the file, its -wal or -shm file, or its folder is read-only",
    sqlite3.SQLITE_NOTADB: "the file is not a conversation-actors database, or any SQLite database",
    sqlite3.SQLITE_CORRUPT: "the file is damaged",
    sqlite3.SQLITE_IOERR: "the disk is full, or failed with an I/O error",
    sqlite3.SQLITE_CANTOPEN: "the path is a folder, or its folder is missing or read-only",
}


class Connection:
    def __init__(self, path: Path) -> None:
        self.patience = 10.0  # seconds to wait for another process's lock
        self._path = path
        self._log = f"{os.path.realpath(path)}-wal"
        self._runtime = current_runtime()
        self._jobs: SimpleQueue[tuple[Access, Work[Any] | None, Waiter, float]] = SimpleQueue()
        self._db: sqlite3.Connection | None = None
        self._checkpointer: sqlite3.Connection | None = None
        self._flushing: bool | None = None
        self._committing = False
        self._locked_since: float | None = None  # when another process began to keep it out
        threading.Thread(target=self._serve, name="actors SQLite", daemon=True).start()

    async def run(self, access: Access, work: Work[T]) -> T:
        """Do `work` in one transaction, or in none if `access` is "bare"."""
        waiter = self._runtime.waiter()
        self._jobs.put((access, work, waiter, time.monotonic()))
        result: T = await waiter
        if isinstance(result, Exception):
            raise result
        return result

    async def close(self) -> None:
        waiter = self._runtime.waiter()
        self._jobs.put(("bare", None, waiter, 0))
        await waiter

    def _serve(self) -> None:
        while True:
            access, work, waiter, asked_at = self._jobs.get()
            if work is None:
                break
            self._answer(waiter, self._persist(access, work, asked_at))
            del work  # or an idle thread would pin the last messages that it wrote
            if access in ("lease", "write"):
                with suppress(sqlite3.Error, OSError):  # the next write will try again
                    self._checkpoint_if_due()
        for db in self._checkpointer, self._db:
            if db is not None:
                db.close()
        self._answer(waiter, None)

    def _answer(self, waiter: Waiter, result: object) -> None:
        with suppress(RuntimeError):  # the loop has been closed
            self._runtime.call_from_thread(wake, waiter, result)

    def _persist(self, access: Access, work: Work[T], asked_at: float) -> T | Exception:
        """Jobs that queue behind one lock wait for it together, and not one after another."""
        while True:
            result = self._attempt(access, work)
            if not isinstance(result, Unreachable):
                self._locked_since = None
                return result
            self._locked_since = self._locked_since or time.monotonic()
            if time.monotonic() - max(asked_at, self._locked_since) >= self.patience:
                return result
            # SQLite's own wait backs off to 100 ms, which lets a busy process starve the rest.
            time.sleep(random.uniform(0.0002, 0.002))

    def _attempt(self, access: Access, work: Work[T]) -> T | Exception:
        try:
            return self._transact(access, work)
        except StoreError as error:
            return error
        except Exception as error:  # SQLite's, or Python's on a damaged row. Either may quote it.
            return self._explain(error)

    def _transact(self, access: Access, work: Work[T]) -> T:
        self._committing = False
        db = self._db = self._db or self._connect()
        if access == "bare":
            return work(db)
        if access != "read" and self._flushing != (access == "write"):
            db.execute(f"PRAGMA synchronous = {'FULL' if access == 'write' else 'NORMAL'}")
            self._flushing = access == "write"
        db.execute("BEGIN" if access == "read" else "BEGIN IMMEDIATE")
        try:
            result = work(db)
            self._committing = access != "read"
            db.execute("COMMIT")
            return result
        finally:
            with suppress(sqlite3.Error):
                db.rollback()

    def _connect(self) -> sqlite3.Connection:
        db = sqlite3.connect(self._path, timeout=0, isolation_level=None)
        db.execute("PRAGMA secure_delete = ON")
        db.execute("PRAGMA fullfsync = ON")  # on macOS a plain flush stops at the drive's cache
        db.execute("PRAGMA wal_autocheckpoint = 0")
        db.execute(f"PRAGMA journal_size_limit = {_LOG_BYTES}")
        db.execute("PRAGMA temp_store = MEMORY")  # or statement journals would put text in files
        return db

    def _checkpoint_if_due(self) -> None:
        """Copy the log into the database, while holding the write lock.

        Before 3.51.3, SQLite can corrupt a database if one connection begins a checkpoint just as
        another restarts the log. Its automatic checkpoints allow that, and these cannot.
        """
        if self._db is None or os.path.getsize(self._log) <= _LOG_BYTES:
            return
        self._checkpointer = self._checkpointer or self._connect()
        self._db.execute("BEGIN IMMEDIATE")
        try:
            self._checkpointer.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()
        finally:
            self._db.rollback()

    def _explain(self, error: Exception) -> StoreError:
        extended = getattr(error, "sqlite_errorcode", 0)
        code = extended & 0xFF
        if code == sqlite3.SQLITE_BUSY:
            return Unreachable(f"SQLite at {self._path}: another process keeps the file locked")
        cause = _CAUSES.get(code, f"it failed with {type(error).__name__}")
        # A write that fails never reaches its commit record. After that, it is too late to tell.
        late = code == sqlite3.SQLITE_IOERR and extended != sqlite3.SQLITE_IOERR_WRITE
        kind = CommitUnknown if self._committing and late else StoreError
        return kind(f"SQLite at {self._path}: {cause}")
