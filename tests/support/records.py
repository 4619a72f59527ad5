import sqlite3
from contextlib import closing

import asyncpg

from actors._history.log.records import Record
from actors.stores import MemoryStore


async def stored_records(store, location):
    """The kind and the stored body of every record, read behind the library's back."""
    if isinstance(store, MemoryStore):
        lists = store._backend._records._sorted.values()
        return [(r.kind, r.body) for records in lists for r in map(Record._make, records)]
    query = "SELECT kind, body FROM actors_records"
    if "://" not in str(location):
        with closing(sqlite3.connect(location)) as db:
            return db.execute(query).fetchall()
    connection = await asyncpg.connect(location)
    try:
        return [tuple(row) for row in await connection.fetch(query)]
    finally:
        await connection.close()
