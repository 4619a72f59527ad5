"""The `Admin` for SQLite."""

import os
import sqlite3
import time
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any, ClassVar
from uuid import UUID

from actors.stores._durable import admin
from actors.stores._durable.admin import GLANCES, Access, Admin, Cell, Glance, Outcome
from actors.stores._durable.dumps import Dump, SealedColumn, headers_in
from actors.stores._sqlite import schema
from actors.stores._sqlite.connection import Connection
from actors.stores._sqlite.sql import ALIVE, VISIBLE, id_of, rows
from actors.stores._sqlite.tables import catalog, keys

_FREE_NAME = f"""
DELETE FROM actors_conversations AS c WHERE owner = :owner AND name = :name AND NOT {VISIBLE}
"""
_MOVE_TO_TOP = """
UPDATE actors_conversations SET recency = (SELECT recency FROM actors_store) WHERE id = :id
"""


class SQLiteAdmin(Admin):
    _DIALECT: ClassVar = {
        "clock": ":clock",
        "bytes": "page_count * page_size FROM pragma_page_count, pragma_page_size",
        "said": "said NOTNULL",
        "visible": VISIBLE,
        "held": ALIVE,
    }

    def __init__(self, path: Path, connection: Connection) -> None:
        self._path, self._run = path, connection.run

    async def _execute(self, access: Access, sql: list[str], values: Sequence[object]) -> list[Any]:
        return await self._run(
            "write" if access == "write" else "read",
            lambda db: [db.execute(each, _bound(values)).fetchall() for each in sql],
        )

    async def format(self) -> int:
        if not os.path.exists(self._path):  # connecting would create it
            return 0
        return await self._run("bare", schema.format_of)

    async def list_ids(self, file: IO[bytes], owner: bytes | None) -> int:
        which = VISIBLE if owner is None else f"owner = $1 AND {VISIBLE}"
        sql = f"SELECT id FROM actors_conversations c WHERE {which} ORDER BY owner, recency"

        def work(db: sqlite3.Connection) -> int:
            count = 0
            for (key,) in db.execute(sql, _bound([owner])):
                file.write(f"{id_of(key)}\n".encode())
                count += 1
            return count

        return await self._run("read", work)

    async def replace(self, old: Sequence[Glance], new: Sequence[Dump]) -> dict[str, Outcome]:
        ids = [UUID(seen.id) for seen in old] + [UUID(dump.id) for dump in new]

        def work(db: sqlite3.Connection) -> dict[str, Outcome]:
            present = admin.glances_in(db.execute(self._sql(GLANCES, ids), _bound(ids)))
            deleted = [seen.id for seen in old if present.get(seen.id) == seen]
            for id in deleted:
                rows(db, "DELETE FROM actors_conversations WHERE id = :id", id)
            fresh = [dump for dump in new if dump.id in deleted or dump.id not in present]
            for header in headers_in(fresh):
                keys.note(db, header)
            for dump in fresh:
                rows(db, _FREE_NAME, owner=dump.owner, name=dump.name)
            return admin.outcomes_of(deleted, new, fresh, catalog.create(db, fresh))

        return await self._run("write", work)

    async def move_to_top(self, ids: Sequence[str]) -> None:
        def work(db: sqlite3.Connection) -> None:
            for id in ids:
                rows(db, "UPDATE actors_store SET recency = recency + 1")
                rows(db, _MOVE_TO_TOP, id)

        await self._run("write", work)

    async def swap(self, column: SealedColumn, header: bytes, swaps: dict[Cell, bytes]) -> int:
        sql = f"""
            UPDATE actors_{column.table} SET {column.column} = ? WHERE {column.column} = ?
            AND ({", ".join(column.key)}) = ({", ".join("?" * len(column.key))})
        """
        values = [(new, old, id.bytes, *rest) for ((id, *rest), old), new in swaps.items()]

        def work(db: sqlite3.Connection) -> int:
            keys.note(db, header)
            return db.executemany(sql, values).rowcount

        return await self._run("write", work)


def _bound(values: Sequence[object]) -> dict[str, object]:
    """To SQLite, `$1` is a parameter whose name is "1"."""
    stored = [value.bytes if isinstance(value, UUID) else value for value in values]
    now = time.time_ns()
    return {"now": now, "clock": now} | {str(n): value for n, value in enumerate(stored, 1)}
