"""One SQLite connection and the thread that uses it: transactions, lock waits, the log and errors.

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
from queue import Empty, SimpleQueue
from typing import Any, Literal, TypeVar

from actors._errors import CommitUnknown, StoreError
from actors._runtime import Waiter, current_runtime, wake
from actors.stores._protocol import Unreachable
from actors.stores._sqlite import guard

T = TypeVar("T")
Work = Callable[[sqlite3.Connection], T]
# A "lease" write is not flushed: a power cut that loses it also ends whoever held the lease.
Access = Literal["read", "lease", "write", "bare"]

_LOG_BYTES = 4 * 2**20
_LOG_HEADERS = 32 + 24  # the bytes that come before the first page in a log
_EMPTYING_SECONDS = 10.0
_READ_SECONDS = 0.01  # enough for most reads to end
_CAUSES = {
    sqlite3.SQLITE_FULL: "the disk is full",
    sqlite3.SQLITE_READONLY: "the file, its -wal or -shm file, or its folder is read-only",
    sqlite3.SQLITE_NOTADB: "the file is not a conversation-actors database, or any SQLite database",
    sqlite3.SQLITE_CORRUPT: "the file is damaged",
    sqlite3.SQLITE_IOERR: "the disk is full, or failed with an I/O error",
    sqlite3.SQLITE_CANTOPEN: "the path is a folder, or its folder is missing or read-only",
}

_openers: dict["Connection", tuple[str, int]] = {}  # each open connection's file and process id


class Connection:
    def __init__(self, path: Path) -> None:
        self.patience = 10.0  # seconds to wait for another process's lock
        self._path = path
        self._file = os.path.realpath(path)
        self._runtime = current_runtime()
        self._jobs: SimpleQueue[tuple[Access, Work[Any] | None, Waiter, float]] = SimpleQueue()
        self._db: sqlite3.Connection | None = None
        self._checkpointer: sqlite3.Connection | None = None
        # Whether commits are flushed; None until the first write.
        self._flushing: bool | None = None
        self._committing = False
        # When another process's lock began to block this one.
        self._locked_since: float | None = None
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
        empty_at, emptied = time.monotonic() + _EMPTYING_SECONDS, True
        while True:
            if time.monotonic() >= empty_at:
                emptied = self._empty_log(pause=0 if emptied else _READ_SECONDS)
                empty_at = time.monotonic() + _EMPTYING_SECONDS / (1 if emptied else 10)
            try:
                job = self._jobs.get(timeout=max(0, empty_at - time.monotonic()))
            except Empty:
                continue
            access, work, waiter, asked_at = job
            if work is None:
                break
            self._answer(waiter, self._persist(access, work, asked_at))
            del job, work  # or an idle thread would pin the last messages that it wrote
            if access in ("lease", "write") and self._log_size() > _LOG_BYTES:
                self._attempt(access, self._checkpoint)  # if it fails, the next write tries again
        self._empty_log(pause=0)
        for db in self._checkpointer, self._db:
            if db is not None:
                db.close()
        _openers.pop(self, None)
        self._answer(waiter, None)

    def _answer(self, waiter: Waiter, result: object) -> None:
        with suppress(RuntimeError):  # the loop has been closed
            self._runtime.call_from_thread(wake, waiter, result)

    def _persist(self, access: Access, work: Work[T], asked_at: float) -> T | Exception:
        """Retry while the file is locked. Jobs that queue behind one lock share one timeout."""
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
        # The error is SQLite's, or Python's on a damaged row. Either may quote stored data.
        except Exception as error:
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
        # A forked child inherits SQLite's record of the locks on a file, but not the locks. It
        # would take none, and the parent would delete the log that the child was committing to.
        if any(file == self._file and pid != os.getpid() for file, pid in list(_openers.values())):
            raise StoreError(
                f"SQLite at {self._path}: this process was forked while the file was open, and "
                "would lose commits; fork before opening the store, or use spawn or forkserver"
            )
        _openers[self] = self._file, os.getpid()
        guard.create_privately(self._file)
        db = sqlite3.connect(self._path, timeout=0, isolation_level=None)
        db.execute("PRAGMA secure_delete = ON")
        db.execute("PRAGMA fullfsync = ON")  # on macOS a plain flush stops at the drive's cache
        db.execute("PRAGMA wal_autocheckpoint = 0")
        db.execute(f"PRAGMA journal_size_limit = {_LOG_BYTES}")
        db.execute("PRAGMA temp_store = MEMORY")  # or statement journals would put text in files
        return db

    def _checkpoint(self, _locked: sqlite3.Connection) -> None:
        """Copy the log into the database. This runs as a write job, so the write lock is held.

        Before 3.51.3, SQLite can corrupt a database if one connection begins a checkpoint just as
        another restarts the log. Its automatic checkpoints allow that, and so does a TRUNCATE
        checkpoint, which goes ahead even if it fails to get the lock. A PASSIVE checkpoint under
        the write lock does not.
        """
        self._checkpointer = self._checkpointer or self._connect()
        self._checkpointer.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    def _empty_log(self, pause: float) -> bool:
        """Rid the files of erased text, and return whether that worked.

        A checkpoint overwrites it in the database, but the log keeps old copies of its pages. The
        first write after a checkpoint restarts the log, and cuts it to `journal_size_limit`. So
        this makes a write of one page that changes nothing, with a limit of 0. It fails if a read
        is using the log, or if another process writes first.
        """

        def checkpoint(db: sqlite3.Connection) -> None:
            time.sleep(pause)  # a checkpoint stops at what the oldest running read can see
            self._checkpoint(db)
            time.sleep(pause)  # and the log cannot restart until the reads that use it have ended

        def restart(db: sqlite3.Connection) -> int:
            [(page_size,)] = db.execute("PRAGMA page_size")
            if self._log_size() > _LOG_HEADERS + page_size:
                [(unchanged,)] = db.execute("PRAGMA application_id")
                db.execute("PRAGMA journal_size_limit = 0")
                db.execute(f"PRAGMA application_id = {unchanged}")
            return int(_LOG_HEADERS + page_size)

        if self._flushing is None or not self._log_size():  # a reader may have no right to write
            return True
        if isinstance(self._persist("lease", checkpoint, time.monotonic()), Exception):
            return False
        smallest = self._attempt("lease", restart)
        # Otherwise the log is reused at its size, since a file that grows is slower to flush.
        self._attempt("bare", lambda db: db.execute(f"PRAGMA journal_size_limit = {_LOG_BYTES}"))
        return isinstance(smallest, int) and self._log_size() <= smallest

    def _log_size(self) -> int:
        with suppress(OSError):
            return os.path.getsize(f"{self._file}-wal")
        return 0

    def _explain(self, error: Exception) -> StoreError:
        extended = getattr(error, "sqlite_errorcode", 0)
        code = extended & 0xFF
        if code == sqlite3.SQLITE_BUSY:
            return Unreachable(f"SQLite at {self._path}: another process keeps the file locked")
        cause = _CAUSES.get(code, f"it failed with {type(error).__name__}")
        # If a write to the log fails, the commit record was never written. After any other I/O
        # error during the commit, it may have been.
        late = code == sqlite3.SQLITE_IOERR and extended != sqlite3.SQLITE_IOERR_WRITE
        kind = CommitUnknown if self._committing and late else StoreError
        return kind(f"SQLite at {self._path}: {cause}")
