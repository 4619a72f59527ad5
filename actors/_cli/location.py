"""A store as it is named on the command line, and how to open it without changing it."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import anyio

from actors._cli.report import Failure
from actors.stores import PostgresStore, SQLiteStore
from actors.stores._durable.admin import Admin
from actors.stores._durable.database import FORMAT

# A mistyped URL must not pass for a path, which errors quote and `migrate` would create.
_LIKE_A_URL = re.compile(
    r"://|^postgres[\w+]*:|:[^\\]*@|(^|[\s;?&])(host|dbname|password)\s*=", re.I
)


def may_hold_a_password(argument: str) -> bool:
    return _LIKE_A_URL.search(argument) is not None


class Location:
    def __init__(self, text: str, called: str = "the store") -> None:
        self._called = called
        self._store: PostgresStore | SQLiteStore
        is_url = re.match(r"\s*postgres(ql)?(\+\w+)?://", text)
        if not is_url and (may_hold_a_password(text) or text in ("", ":memory:")):
            raise Failure(
                f"{called} must be a SQLite file's path, such as chats.db, "
                "or a URL such as postgresql://user@host/database"
            )
        try:
            self._store = PostgresStore(text) if is_url else SQLiteStore(text)
        except ValueError as error:  # which never quotes the URL
            raise Failure(f"{called}: {error}") from None

    @property
    def path(self) -> Path | None:
        return self._store._path if isinstance(self._store, SQLiteStore) else None

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[Admin]:
        """Whatever its format, and even if it does not exist."""
        admin: Admin
        # Imported here, since either driver may be missing.
        if isinstance(self._store, SQLiteStore):
            from actors.stores._sqlite.admin import SQLiteAdmin

            admin = SQLiteAdmin(self._store._path)
        else:
            from actors.stores._postgres.admin import PostgresAdmin
            from actors.stores._postgres.connections import Connections

            admin = PostgresAdmin(Connections(self._store._address, 1, family=[]))
        try:
            yield admin
        finally:
            with anyio.CancelScope(shield=True):
                await admin.close()

    @asynccontextmanager
    async def open(self, *, create: bool = False) -> AsyncIterator[Admin]:
        """It never upgrades a store, which would lock out the workers that are using it."""
        async with self.connect() as admin:
            found = await admin.format()
            if not found and not create:
                raise self.missing()
            if not found:
                await self.migrate()
            elif found < FORMAT:
                raise Failure(
                    f"{self._called} has format {found}; "
                    f"run `python -m actors migrate` to upgrade it to format {FORMAT} first"
                )
            yield admin

    async def migrate(self) -> None:
        """It takes no key, so the store is not opened as a worker would open it."""
        database = self._store._database()
        try:
            await database.open()
        finally:
            with anyio.CancelScope(shield=True):
                await database.close()

    def missing(self) -> Failure:
        if self.path is not None and not self.path.exists():
            return Failure(f"{self._called} does not exist: there is no file {self.path}")
        return Failure(f"{self._called} has no conversation-actors tables")
