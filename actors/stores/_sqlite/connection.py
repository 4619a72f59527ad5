"""One SQLite connection, used from worker threads: transactions, lock waits and errors."""

import random
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Literal, TypeVar

import anyio
import apsw

from actors._errors import CommitUnknown, StoreError
from actors.stores._durable.database import Unreachable

T = TypeVar("T")
# A "lease" write is not flushed: a power cut that loses it also ends whoever held the lease.
Access = Literal["read", "lease", "write", "bare"]

_CAUSES: dict[type[Exception], str] = {
    apsw.FullError: "the disk is full",
    apsw.ReadOnlyError: "the file or its folder is read-only",
    apsw.NotADBError: "the file is not a conversation-actors database, or any SQLite database",
    apsw.CorruptError: "the file is damaged",
    apsw.IOError: "the disk is full, or failed with an I/O error",
    apsw.CantOpenError: "the path is a folder, or its folder is missing or read-only",
}


class Connection:
    def __init__(self, path: Path) -> None:
        self.patience = 10.0  # seconds to wait for another process's lock
        self._path = path
        self._db: apsw.Connection | None = None
        self._limiter = anyio.CapacityLimiter(1)
        self._in_use = threading.Lock()  # a thread outlives a cancelled call, unlike the limiter
        self._began = 0.0
        self._flushing: bool | None = None

    async def run(self, access: Access, work: Callable[[apsw.Connection], T]) -> T:
        """Do `work` in one transaction, or in none if `access` is "bare"."""
        return await anyio.to_thread.run_sync(self._run, access, work, limiter=self._limiter)

    async def close(self) -> None:
        if self._db is not None:
            await self.run("bare", lambda db: db.close())
            self._db = None

    def keep_waiting(self, attempts: int = 0) -> bool:
        # SQLite's own handler backs off to 100 ms, which lets a busy process starve the rest.
        time.sleep(random.uniform(0.0002, 0.002))
        return time.monotonic() - self._began < self.patience

    def _run(self, access: Access, work: Callable[[apsw.Connection], T]) -> T:
        committing = False
        with self._in_use:
            self._began = time.monotonic()
            try:
                db = self._db or self._connect()
                self._begin(db, access)
                result = work(db)
                if access != "bare":
                    committing = access != "read"
                    db.execute("COMMIT")
                return result
            except apsw.Error as error:
                failure = self._explain(error, committing)
            finally:
                with suppress(apsw.Error):
                    if self._db is not None and self._db.in_transaction:
                        self._db.execute("ROLLBACK")
        raise failure  # out here it has no context, and SQLite's text can quote a row

    def _connect(self) -> apsw.Connection:
        db = self._db = apsw.Connection(str(self._path))
        db.set_busy_handler(self.keep_waiting)
        db.pragma("secure_delete", "ON")
        db.pragma("journal_size_limit", 2**24)
        db.pragma("temp_store", "MEMORY")  # or statement journals would put text in other files
        return db

    def _begin(self, db: apsw.Connection, access: Access) -> None:
        if access == "read":
            db.execute("BEGIN")
        elif access != "bare":
            if self._flushing != (access == "write"):
                db.pragma("synchronous", "FULL" if access == "write" else "NORMAL")
                self._flushing = access == "write"
            db.execute("BEGIN IMMEDIATE")

    def _explain(self, error: apsw.Error, committing: bool) -> StoreError:
        if isinstance(error, apsw.BusyError):
            return Unreachable(f"SQLite at {self._path}: another process keeps the file locked")
        cause = _CAUSES.get(type(error), f"it failed with {type(error).__name__}")
        # A write that fails never reaches its commit record. After that, it is too late to tell.
        code = getattr(error, "extendedresult", None)
        unknown = committing and isinstance(error, apsw.IOError) and code != apsw.SQLITE_IOERR_WRITE
        return (CommitUnknown if unknown else StoreError)(f"SQLite at {self._path}: {cause}")
