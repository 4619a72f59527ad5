"""The `Admin` for SQLite."""

import os
import sqlite3
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import IO

from actors.stores._durable.admin import (
    BATCH_BYTES,
    ROW_BYTES,
    Cell,
    Census,
    Dump,
    Glance,
    Key,
    Outcome,
    SealedColumn,
    Swap,
)
from actors.stores._sqlite import bulk, schema
from actors.stores._sqlite.connection import Connection
from actors.stores._sqlite.sql import ALIVE, id_of, rows
from actors.stores._sqlite.tables import dumps
from actors.stores._sqlite.tables.dumps import VISIBLE

_MOST_CELLS = 1000

_CENSUS = f"""
SELECT count(*), count(DISTINCT owner), (SELECT count(*) FROM conversations) - count(*),
    (SELECT count(*) FROM messages), (SELECT count(*) FROM posts),
    (SELECT count(*) FROM workers WHERE until > :clock),
    count(*) FILTER (WHERE holder LIKE '%.%.turn.%' AND {ALIVE})
FROM conversations WHERE {VISIBLE}
"""


class SQLiteAdmin:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._connection = Connection(path)
        self._run = self._connection.run

    async def close(self) -> None:
        await self._connection.close()

    async def format(self) -> int:
        if not os.path.exists(self._path):  # connecting would create it
            return 0
        return await self._run("bare", schema.format_of)

    async def size(self) -> int:
        sql = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        [(size,)] = await self._run("read", lambda db: rows(db, sql))
        return int(size)

    async def census(self) -> Census:
        [counts] = await self._run("read", lambda db: rows(db, _CENSUS, now=time.time_ns()))
        return Census(*counts)

    async def list_ids(self, file: IO[bytes], owner: bytes | None) -> int:
        whose = "" if owner is None else "owner = :owner AND"
        sql = f"SELECT id FROM conversations WHERE {whose} {VISIBLE} ORDER BY owner, recency"

        def work(db: sqlite3.Connection) -> int:
            count, now = 0, time.time_ns()
            for (key,) in db.execute(sql, {"owner": owner, "now": now, "clock": now}):
                file.write(f"{id_of(key)}\n".encode())
                count += 1
            return count

        return await self._run("read", work)

    async def glance(self, ids: Sequence[str]) -> dict[str, Glance]:
        return await self._run("read", lambda db: dumps.glance(db, ids))

    async def dump(self, ids: Sequence[str]) -> Sequence[Dump | None]:
        return await self._run("read", lambda db: dumps.read(db, ids))

    async def put(
        self, batch: Sequence[Dump], replacing: Sequence[Glance]
    ) -> Mapping[str, Outcome]:
        return await self._run("write", lambda db: dumps.put(db, batch, replacing))

    async def remove(self, glances: Sequence[Glance]) -> int:
        return await self._run("write", lambda db: dumps.remove(db, glances))

    async def move_to_top(self, ids: Sequence[str]) -> None:
        def work(db: sqlite3.Connection) -> None:
            sql = "UPDATE conversations SET recency = (SELECT recency FROM counters) WHERE id = :id"
            for id in ids:
                rows(db, "UPDATE counters SET recency = recency + 1")
                rows(db, sql, id)

        await self._run("write", work)

    async def cells(self, column: SealedColumn, after: Key | None) -> Sequence[Cell]:
        key = ", ".join(column.key)
        later = f"WHERE ({key}) > ({_marks(column)})" if after else ""
        sql = f"SELECT {key}, {column.column} FROM {column.table} {later} ORDER BY {key}"

        def work(db: sqlite3.Connection) -> list[Cell]:
            found, size = [], 0
            with closing(db.execute(sql, _stored(after) if after else ())) as cursor:
                for id, *rest, value in cursor:
                    found.append(Cell((id_of(id), *rest), value or b""))
                    size += ROW_BYTES + len(value or b"")
                    if size >= BATCH_BYTES or len(found) == _MOST_CELLS:
                        break
            return found

        return await self._run("read", work)

    async def swap(self, column: SealedColumn, swaps: Sequence[Swap]) -> int:
        sql = f"""
            UPDATE {column.table} SET {column.column} = ?
            WHERE {column.column} = ? AND ({", ".join(column.key)}) = ({_marks(column)})
        """
        values = [(new, old, *_stored(key)) for key, old, new in swaps]
        return await self._run("write", lambda db: db.executemany(sql, values).rowcount)


def _marks(column: SealedColumn) -> str:
    return ", ".join("?" * len(column.key))


def _stored(key: Key) -> Key:
    return bulk.key(key[0]), *key[1:]
