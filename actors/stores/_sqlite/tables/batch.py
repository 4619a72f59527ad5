"""The rows of the conversations that a batch of calls is about, loaded in one statement."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from sqlite3 import Connection

from actors.stores._durable.database import Write
from actors.stores._sqlite import bulk
from actors.stores._sqlite.sql import AWAITS_ERASURE
from actors.stores._steps import worker_of

_LOAD = f"""
SELECT json_group_array(json_array(
    column1, hex(owner), waiting, holder, deadline, expiry,
    version, metadata_version, generation, receipts, numbered,
    EXISTS (SELECT 1 FROM actors_watches WHERE owner = c.owner)
)) FROM {{rows}} CROSS JOIN actors_conversations c ON id = column2 AND NOT {AWAITS_ERASURE}
"""
_ALIVE = "SELECT coalesce(group_concat(id, ' '), '') FROM actors_workers WHERE until > ?"


@dataclass(slots=True)
class Loaded:
    key: bytearray
    owner: bytes
    waiting: tuple[str, ...]
    holder: str
    deadline: int
    expiry: int
    version: int
    metadata_version: int
    generation: int
    receipts: str
    numbered: int
    is_watched: bool
    moved: bool = False  # a step has changed its holder or its line
    is_news: bool = False  # a turn has begun or ended
    write: Write | None = None


class Batch:
    def __init__(self, db: Connection, ids: Iterable[str]) -> None:
        keys = {id: bulk.key(id) for id in ids}
        self.rows = {
            id: Loaded(keys[id], bytes.fromhex(owner), tuple(waiting.split()), *rest)
            for id, owner, waiting, *rest in bulk.execute(db, _LOAD, list(keys.items()))
        }
        self._db = db
        self._alive: set[str] | None = None  # most batches never ask

    def available(self, id: str, owner: bytes | None, now: int) -> Loaded | None:
        row = self.rows.get(id)
        if row is None or owner is None:
            return row
        in_time = now < row.expiry or (now < row.deadline and self.is_alive(row.holder))
        return row if in_time and row.owner == owner else None

    def is_alive(self, ticket_or_worker: str) -> bool:
        if ticket_or_worker and self._alive is None:
            self._alive = set(self._db.execute(_ALIVE, [time.time_ns()]).fetchone()[0].split())
        return worker_of(ticket_or_worker) in (self._alive or ())
