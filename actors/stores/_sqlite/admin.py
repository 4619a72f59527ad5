"""The `Admin` for SQLite."""

import os
import sqlite3
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import IO

from actors.stores._durable import admin
from actors.stores._durable.admin import Cell, Dump, Glance, Key, SealedColumn
from actors.stores._sqlite import bulk, schema
from actors.stores._sqlite.connection import Connection
from actors.stores._sqlite.sql import ALIVE, VISIBLE, id_of, rows
from actors.stores._sqlite.tables import dumps, keys

_CENSUS = f"""
SELECT count(*), count(DISTINCT owner), (SELECT count(*) FROM actors_conversations) - count(*),
    (SELECT count(*) FROM actors_messages),
    (SELECT count(*) FROM actors_records WHERE kind = :kind),
    (SELECT count(*) FROM actors_workers WHERE until > :clock),
    count(*) FILTER (WHERE holder LIKE '%.%.turn.%' AND {ALIVE})
FROM actors_conversations c WHERE {VISIBLE}
"""
_MOVE_TO_TOP = """
UPDATE actors_conversations SET recency = (SELECT recency FROM actors_store) WHERE id = :id
"""


class SQLiteAdmin:
    def __init__(self, path: Path, connection: Connection | None = None) -> None:
        self._path = path
        self._connection = connection or Connection(path)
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

    async def about(self) -> admin.About:
        def work(db: sqlite3.Connection) -> admin.About:
            [(id, now)] = rows(db, "SELECT id, :clock FROM actors_store")
            listed = rows(db, "SELECT header FROM actors_keys")
            live = rows(db, "SELECT header FROM actors_workers WHERE until > :clock")
            return admin.About(id, now, {row[0] for row in listed}, {row[0] for row in live})

        return await self._run("read", work)

    async def note_header(self, header: bytes) -> None:
        await self._run("write", lambda db: keys.note(db, header))

    async def forget_header(self, header: bytes) -> None:
        sql = "DELETE FROM actors_keys WHERE header = :header"
        await self._run("write", lambda db: rows(db, sql, header=header))

    async def census(self, kind: str) -> admin.Census:
        [counts] = await self._run("read", lambda db: rows(db, _CENSUS, kind=kind))
        return admin.Census(*counts)

    async def list_ids(self, file: IO[bytes], owner: bytes | None) -> int:
        whose = "" if owner is None else "owner = :owner AND"
        sql = (
            f"SELECT id FROM actors_conversations c WHERE {whose} {VISIBLE} ORDER BY owner, recency"
        )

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
    ) -> Mapping[str, admin.Outcome]:
        return await self._run("write", lambda db: dumps.put(db, batch, replacing))

    async def remove(self, glances: Sequence[Glance]) -> int:
        return await self._run("write", lambda db: dumps.remove(db, glances))

    async def move_to_top(self, ids: Sequence[str]) -> None:
        def work(db: sqlite3.Connection) -> None:
            for id in ids:
                rows(db, "UPDATE actors_store SET recency = recency + 1")
                rows(db, _MOVE_TO_TOP, id)

        await self._run("write", work)

    async def cells(
        self, column: SealedColumn, after: Key | None, header: bytes = b""
    ) -> Sequence[Cell]:
        key, marks = ", ".join(column.key), ", ".join(f":{name}" for name in column.key)
        sql = f"""
            SELECT {key}, {column.column} FROM actors_{column.table} t
            WHERE {f"({key}) > ({marks}) AND" if after else ""}
            {f"substr({column.column}, 1, length(:header)) = :header AND" if header else ""}
            EXISTS (SELECT 1 FROM actors_conversations c WHERE id = t.{column.key[0]} AND {VISIBLE})
            ORDER BY {key} LIMIT {admin.MOST_CELLS}
        """

        def work(db: sqlite3.Connection) -> list[Cell]:
            found, size, now = [], 0, time.time_ns()
            values = dict(zip(column.key, _stored(after), strict=True)) if after else {}
            values |= {"header": header, "now": now, "clock": now}
            with closing(db.execute(sql, values)) as cursor:
                for id, *rest, value in cursor:
                    found.append(Cell((id_of(id), *rest), value or b""))
                    size += admin.ROW_BYTES + len(value or b"")
                    if size >= admin.BATCH_BYTES:
                        break
            return found

        return await self._run("read", work)

    async def swap(self, column: SealedColumn, swaps: Sequence[admin.Swap]) -> int:
        sql = f"""
            UPDATE actors_{column.table} SET {column.column} = ? WHERE {column.column} = ?
            AND ({", ".join(column.key)}) = ({", ".join("?" * len(column.key))})
        """
        values = [(new, old, *_stored(key)) for key, old, new in swaps]
        return await self._run("write", lambda db: db.executemany(sql, values).rowcount)


def _stored(key: Key) -> Key:
    return bulk.key(key[0]), *key[1:]
