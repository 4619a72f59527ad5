"""The SQLite store."""

import os
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from pathlib import Path

from actors._durations import Duration, nanoseconds
from actors.stores._durable.backend import open_backend
from actors.stores._durable.cipher import Cipher, Keys
from actors.stores._durable.database import Database
from actors.stores._protocol import Backend, Store


class SQLiteStore(Store):
    """Keeps conversations in one file, which any number of processes on this machine may share.

    `lease` is the longest that a dead process can hold a conversation. With `encryption_keys`
    (32 bytes each, raw or in base64), the first encrypts and any may decrypt.

    Raises `ValueError` for a bad argument. The file is opened, and created or migrated if need
    be, when a supervisor is entered. With `migrate=False`, that need raises `StoreError` instead.
    """

    _durable = True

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
        self._lease = nanoseconds("lease", lease)
        self._cipher = Cipher(encryption_keys)
        self._migrate = migrate

    def _open(
        self, worker: str, on_news: Callable[[], None]
    ) -> AbstractAsyncContextManager[Backend]:
        return open_backend(self._database(), self._cipher)

    def _database(self) -> Database:
        from actors.stores._sqlite.database import SQLite  # some Pythons are built without sqlite3

        return SQLite(self._path, self._migrate, self._cipher.headers[0])
