import sqlite3
from contextlib import closing

import asyncpg

from actors._history.log.records import Record, RecordChange, Selection
from actors.stores import MemoryStore
from actors.stores._protocol import RecordEdit, RecordRead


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


async def write_records(store, cid, kind, bodies):
    """Gives Ann's conversation a record of any kind for each body, and returns the records."""
    records = [Record(kind, "k", number, body, due_at=7) for number, body in enumerate(bodies)]
    async with store._open("w", lambda: None) as backend:
        await backend.edit_records(RecordEdit(cid, b"ann", 0, RecordChange(records)))
    return records


async def read_records(store, cid, kind):
    async with store._open("w", lambda: None) as backend:
        found = await backend.read_records(RecordRead(cid, b"ann", 0, [Selection(kind)]))
    return sorted(found.records)
