import sqlite3
from contextlib import asynccontextmanager, closing

import asyncpg
import pytest


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def jam(location):
    """While in this block, another program keeps every turn's claim and commit waiting."""

    @asynccontextmanager
    async def jammed():
        if "://" not in location:
            with closing(sqlite3.connect(location, timeout=30, isolation_level=None)) as db:
                db.execute("BEGIN IMMEDIATE")
                yield
            return
        admin = await asyncpg.connect(location)
        try:
            await admin.execute("BEGIN; LOCK actors_conversations")
            yield
        finally:
            await admin.close()

    return jammed


@pytest.fixture
def batches(location, monkeypatch):
    """Notes each batch that reaches the database, as its method's name, its items and `large`."""
    from actors.stores._postgres.database import Postgres
    from actors.stores._sqlite.database import SQLite

    database, seen = Postgres if "://" in location else SQLite, []

    def spy_on(name):
        real = getattr(database, name)

        async def noting(self, items, **options):
            seen.append((name, items, options.get("large", False)))
            return await real(self, items, **options)

        monkeypatch.setattr(database, name, noting)

    reads = "look", "read_logs", "read_records", "conversations"
    for name in "exchange", "delete", *reads:
        spy_on(name)
    return seen
