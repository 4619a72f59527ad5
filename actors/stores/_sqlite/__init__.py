"""The SQLite store."""

import os
from pathlib import Path

from actors._durations import Duration
from actors.stores._durable.backend import DurableStore
from actors.stores._durable.cipher import Keys
from actors.stores._durable.database import Database


class SQLiteStore(DurableStore):
    """Keeps conversations in one file, which any number of processes on this machine may share.

    `lease` is the longest that a dead process can hold a conversation. With `encryption_keys`
    (32 bytes each, raw or in base64), the first encrypts and any may decrypt.

    Raises `ValueError` for a bad argument. The file is opened, and created or migrated if need be,
    when a supervisor is entered. With `migrate=False`, a file that needs either raises `StoreError`
    instead.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        lease: Duration = 15,
        encryption_keys: Keys | None = None,
        migrate: bool = True,
    ) -> None:
        if os.fspath(path) in ("", ":memory:") or "://" in os.fspath(path):
            raise ValueError("path must name a file; for no file, use MemoryStore")
        self._path = Path(path).expanduser().absolute()
        super().__init__(lease, encryption_keys, migrate)

    def _database(self) -> Database:
        from actors.stores._sqlite.database import SQLite  # some Pythons are built without sqlite3

        return SQLite(self._path, self._migrate, self._cipher.headers[0])
