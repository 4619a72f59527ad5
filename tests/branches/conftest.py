import sqlite3
from contextlib import closing

import asyncpg
import pytest

from actors.stores import MemoryStore
from actors.stores._memory.conversation import unpacked
from tests.support import roomy, store_at

KEY = bytes(range(32))


@pytest.fixture
def anyio_backend():
    return "asyncio"


class Place:
    """A store, and a view of it from behind the library's back."""

    def __init__(self, location, sealed):
        self.location, self.sealed = location, sealed
        keys = [KEY] if sealed else None
        self.store = store_at(location, encryption_keys=keys) if location else MemoryStore()
        self.connection = None

    def worker(self, **settings):
        return roomy(self.store, **({"keep_transcript": True} | settings))

    async def rows(self, table, columns="*"):
        if "://" in self.location:
            self.connection = self.connection or await asyncpg.connect(self.location)
            found = await self.connection.fetch(f"SELECT {columns} FROM actors_{table}")
            return [tuple(row) for row in found]
        with closing(sqlite3.connect(self.location)) as db:
            return db.execute(f"SELECT {columns} FROM actors_{table}").fetchall()

    async def bodies(self):
        """One for each stored message."""
        if self.location:
            return [repr(body) for (body,) in await self.rows("messages", "body")]
        rows = map(unpacked, self.store._backend._conversations.values())
        return [repr(entry) for row in rows for entry in row.log]

    async def everything(self):
        if self.location:
            tables = "conversations", "messages", "outlines", "records"
            return [row for table in tables for row in await self.rows(table)]
        memory = self.store._backend
        return [
            *map(unpacked, memory._conversations.values()),
            *memory._named,
            *memory._records._sorted.values(),
        ]


@pytest.fixture(scope="session")
def shared_database(postgres):
    """Making a database takes longer than most of these tests, so they share one."""
    return postgres.new_database()


@pytest.fixture(params=["memory", "sqlite", "postgres-sealed"])
async def place(request, tmp_path, anyio_backend):
    """Both databases seal with the same code. `EVERY_PLACE` has the other two combinations."""
    kind, _, sealed = request.param.partition("-")
    location = "" if kind == "memory" else str(tmp_path / "chats.db")
    if kind == "postgres":
        location = request.getfixturevalue("shared_database")
    place = Place(location, bool(sealed))
    yield place
    if kind == "postgres":
        connection = place.connection or await asyncpg.connect(location)
        await connection.execute("DELETE FROM actors_conversations")
        await connection.close()
