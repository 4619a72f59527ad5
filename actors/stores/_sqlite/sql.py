"""The conditions that most statements share, and a way to run them with named values.

The conditions are on a row of `actors_conversations` that is called `c`.
"""

import sqlite3
import time
from typing import Any
from uuid import UUID

from actors.stores._sqlite import bulk

ALIVE = """EXISTS (
    SELECT 1 FROM actors_workers w
    WHERE w.id = substr(holder, 1, instr(holder, '.') - 1) AND until > :clock
)"""
IN_TIME = f"(:now < +expiry OR (:now < deadline AND {ALIVE}))"
AWAITS_ERASURE = """EXISTS (
    SELECT 1 FROM actors_erasures e WHERE e.owner = c.owner AND through >= serial
)"""
VISIBLE = f"({IN_TIME} AND NOT {AWAITS_ERASURE})"
AVAILABLE = f"id = :id AND +owner = :owner AND {VISIBLE}"


def rows(db: sqlite3.Connection, sql: str, id: str | None = None, **values: Any) -> list[Any]:
    return query(db, sql, id, **values).fetchall()


def query(db: sqlite3.Connection, sql: str, id: str | None = None, **values: Any) -> sqlite3.Cursor:
    """`:now` is the machine's time unless it is given, and `:clock` always is."""
    clock = time.time_ns()
    given = {"now": clock, **values, "id": id and bulk.key(id), "clock": clock}
    return db.execute(sql, given)


def id_of(key: bytes) -> str:
    return str(UUID(bytes=key))
