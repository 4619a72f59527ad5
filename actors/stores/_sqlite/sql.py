"""The conditions that most statements share, and a way to run them with named values."""

import sqlite3
import time
from typing import Any
from uuid import UUID

from actors.stores._sqlite import bulk

ALIVE = """EXISTS (
    SELECT 1 FROM workers WHERE workers.id = substr(holder, 1, instr(holder, '.') - 1)
    AND until > :clock
)"""
IN_TIME = f"(:now < +expiry OR (:now < deadline AND {ALIVE}))"
AWAITS_ERASURE = """EXISTS (
    SELECT 1 FROM erasures WHERE erasures.owner = conversations.owner AND through >= serial
)"""
AVAILABLE = f"id = :id AND +owner = :owner AND {IN_TIME} AND NOT {AWAITS_ERASURE}"


def rows(db: sqlite3.Connection, sql: str, id: str | None = None, **values: Any) -> list[Any]:
    given = {"id": id and bulk.key(id), "clock": time.time_ns()}
    return db.execute(sql, values | given).fetchall()


def id_of(key: bytes) -> str:
    return str(UUID(bytes=key))
