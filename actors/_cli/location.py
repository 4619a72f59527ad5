"""A store as it is named on the command line, and how to open it without changing it."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from actors._cli.report import Failure
from actors.stores import PostgresStore, SQLiteStore
from actors.stores._durable.admin import Admin
from actors.stores._durable.database import FORMAT, Database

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
        except ValueError as error:  # its text never quotes the URL
            raise Failure(f"{called}: {error}") from None
        self.path = self._store._path if isinstance(self._store, SQLiteStore) else None

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[tuple[Database, int]]:
        """Yield the database and its format, which is 0 if the store does not exist.

        The database is not opened as a worker would open it, so no key is needed.
        """
        database = self._store._database()
        try:
            yield database, await database.admin.format()
        finally:
            await database.close()

    @asynccontextmanager
    async def open(self, *, create: bool = False) -> AsyncIterator[Admin]:
        """Open the store. It is never upgraded, which would lock out the workers that use it."""
        async with self.connect() as (database, found):
            if not found and not create:
                raise self.missing()
            if not found:
                await database.open()
            elif found < FORMAT:
                raise Failure(
                    f"{self._called} has format {found}; "
                    f"run `python -m actors migrate` to upgrade it to format {FORMAT} first"
                )
            yield database.admin

    def missing(self) -> Failure:
        if self.path is not None and not self.path.exists():
            return Failure(f"{self._called} does not exist: there is no file {self.path}")
        return Failure(f"{self._called} has no conversation-actors tables")
