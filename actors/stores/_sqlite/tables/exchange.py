"""A batch of steps. SQLite's one write lock makes loading, stepping and saving atomic."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from sqlite3 import Connection

from actors._history.log.state import State
from actors.stores._durable.database import Stored, Write
from actors.stores._protocol import Found, Step
from actors.stores._sqlite import bulk
from actors.stores._sqlite.sql import AWAITS_ERASURE
from actors.stores._sqlite.tables import inboxes, reading
from actors.stores._steps import first_in_the_way, is_stale, lease_id_of, try_swap, worker_of

_LOAD = f"""
SELECT json_group_array(json_array(
    column1, hex(owner), waiting, holder, deadline, expiry,
    version, metadata_version, generation, receipts
)) FROM {{rows}} CROSS JOIN conversations ON id = column2 AND NOT {AWAITS_ERASURE}
"""
_SAVE_LEASES = """
UPDATE conversations SET holder = column2, waiting = column3 FROM {rows} WHERE id = column1
"""
_SAVE_COMMITS = """
UPDATE conversations SET holder = column2, waiting = column3, version = column4,
    next_position = column5, remembered = column6, intact_from = column7, cut = column8,
    keys = column9, receipts = column10, rewrites = column11, updated = coalesce(column12, updated),
    expiry = iif(column12 ISNULL, expiry, column13), generation = generation + column14,
    recency = iif(column12 ISNULL, recency, column15), metadata = coalesce(column16, metadata),
    metadata_version = iif(column16 ISNULL, metadata_version, column17),
    summary = coalesce(column18, summary)
FROM {rows} WHERE id = column1
"""
_ERASE = """
DELETE FROM messages WHERE rowid IN (
    SELECT messages.rowid FROM {rows} CROSS JOIN messages
    ON conversation = column1 AND position BETWEEN column2 AND column3
)
"""
_INTO = "INSERT INTO messages (conversation, position, time, said, alias, systems, body, metadata)"
_INSERT = f"""{_INTO} SELECT
column1, column2, column3, nullif(column4, 0), column5, column6, column7, column8 FROM {{rows}}
"""
_INSERT_ONE = f"{_INTO} VALUES (?, ?, ?, nullif(?, 0), ?, ?, ?, ?)"


@dataclass(slots=True)
class _Row:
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
    moved: bool = False
    write: Write | None = None


class _Workers:
    """Who is alive. Most batches never ask."""

    def __init__(self, db: Connection) -> None:
        self._db = db
        self._alive: set[str] | None = None

    def alive(self, holder: str) -> bool:
        if holder and self._alive is None:
            sql = "SELECT group_concat(id, ' ') FROM workers WHERE until > ?"
            self._alive = set((self._db.execute(sql, [time.time_ns()]).fetchone()[0] or "").split())
        return worker_of(holder) in (self._alive or ())


def exchange(db: Connection, steps: list[Step[Write]], bulky: bool) -> list[Found[Stored] | None]:
    rows, workers = _load(db, steps), _Workers(db)
    results: list[Found[Stored] | None] = []
    notices: list[tuple[str, bytearray]] = []
    stale: list[tuple[Found[Stored], tuple[str, State]]] = []
    for step in steps:
        row = rows.get(step.id)
        if row is None or not _is_available(step, row, workers):
            results.append(None)
            continue
        if step.notify and row.holder:
            notices.append((worker_of(row.holder), row.key))
        before = row.holder, row.waiting
        swapped = try_swap(step, row)
        row.moved |= before != (row.holder, row.waiting)
        alive = swapped or workers.alive(first_in_the_way(row))
        found: Found[Stored] = Found(swapped, row.holder, alive, row.waiting, None)
        results.append(found)
        if swapped and (write := step.write) is not None:
            if write.received or write.cleared_at or write.answers_inbox:
                inboxes.apply(db, row.key, write)
            if write.cleared_at:
                sql = "DELETE FROM replies WHERE conversation = ? AND id <> ?"
                db.execute(sql, (row.key, lease_id_of(step.expect or "")))
            row.write, row.expiry = write, row.expiry if write.updated is None else write.expiry
            row.version, row.receipts = write.head.version, write.head.receipts
        elif step.known is not None and is_stale(step.known, row):
            stale.append((found, (step.id, step.known)))

    leases = [_lease(row) for row in rows.values() if row.moved and row.write is None]
    bulk.execute(db, _SAVE_LEASES, leases)
    save(db, [(_lease(row), row.write) for row in rows.values() if row.write is not None], bulky)
    bulk.execute(db, "INSERT INTO notices SELECT *, NULL FROM {rows}", notices)
    if stale:
        answers, wanted = zip(*stale, strict=True)
        for found, stored in zip(answers, reading.states(db, wanted, bulky), strict=True):
            found.state = stored
    return results


def save(
    db: Connection, commits: Sequence[tuple[tuple[bytearray, str, str], Write]], bulky: bool
) -> None:
    """Each commit is a conversation's key, holder and line, and what to write."""
    if not commits:
        return
    sql = "UPDATE counters SET recency = recency + :count RETURNING recency - :count"
    [(recency,)] = db.execute(sql, {"count": len(commits)}).fetchall()
    heads, erased, inserted, outlines = [], [], [], []
    for lease, write in commits:
        key, recency = lease[0], recency + 1
        times, metadata = (write.updated, write.expiry), (write.metadata, write.metadata_version)
        heads.append(
            (*lease, *write.head, *times, write.reshaped, recency, *metadata, write.summary)
        )
        erased += [(key, *span) for span in write.erased]
        inserted += [(key, *message) for message in write.inserted]
        if write.outline is not None:
            outlines.append((key, write.outline))
    bulk.execute(db, _SAVE_COMMITS, heads)
    bulk.execute(db, _ERASE, erased)
    if bulky:  # a VALUES list would make several copies of every value, all at once
        db.executemany(_INSERT_ONE, inserted)
    else:
        bulk.execute(db, _INSERT, inserted)
    bulk.execute(db, "REPLACE INTO outlines SELECT * FROM {rows}", outlines)


def _load(db: Connection, steps: list[Step[Write]]) -> dict[str, _Row]:
    keys = {step.id: bulk.key(step.id) for step in steps}
    return {
        id: _Row(keys[id], bytes.fromhex(owner), tuple(waiting.split()), *rest)
        for id, owner, waiting, *rest in bulk.execute(db, _LOAD, list(keys.items()))
    }


def _is_available(step: Step[Write], row: _Row, workers: _Workers) -> bool:
    if step.owner is None:
        return True
    in_time = step.now < row.expiry or (step.now < row.deadline and workers.alive(row.holder))
    return in_time and row.owner == step.owner


def _lease(row: _Row) -> tuple[bytearray, str, str]:
    return row.key, row.holder, " ".join(row.waiting)
