"""A batch of steps. SQLite's one write lock makes loading, stepping and saving atomic."""

from collections.abc import Sequence
from sqlite3 import Connection

from actors._history.log.state import State
from actors.stores._durable.database import Stored, Write
from actors.stores._sqlite import bulk
from actors.stores._sqlite.tables import reading, records, watches
from actors.stores._sqlite.tables.batch import Batch, Loaded
from actors.stores._steps import (
    Commit,
    Found,
    Step,
    Swap,
    first_in_the_way,
    is_running,
    is_stale,
    take,
    worker_of,
)

_SAVE_LEASES = """
UPDATE actors_conversations SET holder = column2, waiting = column3 FROM {rows} WHERE id = column1
"""
_SAVE_COMMITS = """
UPDATE actors_conversations SET holder = column2, waiting = column3, version = column4,
    next_position = column5, remembered = column6, details = column7, receipts = column8,
    updated = coalesce(column9, updated), recency = iif(column9 ISNULL, recency, column12),
    idle_timeout = iif(column9 ISNULL, idle_timeout, column10),
    expiry = iif(column9 ISNULL, expiry, column11),
    metadata_version = iif(column14 ISNULL, metadata_version, column13),
    metadata = coalesce(column14, metadata), summary = coalesce(column15, summary),
    generation = generation + column16
FROM {rows} WHERE id = column1
"""
_ERASE = """
DELETE FROM actors_messages WHERE rowid IN (
    SELECT m.rowid FROM {rows} CROSS JOIN actors_messages m
    ON conversation = column1 AND position BETWEEN column2 AND column3
)
"""
_INTO = """
INSERT INTO actors_messages (conversation, position, time, said, alias, systems, body, metadata)
"""
_INSERT = f"""{_INTO} SELECT
column1, column2, column3, nullif(column4, 0), column5, column6, column7, column8 FROM {{rows}}
"""
_INSERT_ONE = f"{_INTO} VALUES (?, ?, ?, nullif(?, 0), ?, ?, ?, ?)"


def exchange(db: Connection, steps: list[Step[Write]], large: bool) -> list[Found[Stored] | None]:
    batch = Batch(db, [step.id for step in steps])
    results: list[Found[Stored] | None] = []
    notices: list[tuple[str, bytearray]] = []
    stale: list[tuple[Found[Stored], tuple[str, State]]] = []
    probes: list[tuple[Found[Stored], records.Wanted]] = []
    for step in steps:
        row = batch.available(step.id, step.owner, step.now)
        if row is None:
            results.append(None)
            continue
        if isinstance(step, Swap) and step.notify and row.holder:
            notices.append((worker_of(row.holder), row.key))
        before = row.holder, row.waiting
        swapped = take(step, row)
        row.moved |= before != (row.holder, row.waiting)
        row.is_news |= is_running(before[0]) != is_running(row.holder)
        alive = swapped or batch.is_alive(first_in_the_way(row))
        found: Found[Stored] = Found(swapped, row.holder, alive, row.waiting, False, None)
        results.append(found)
        if swapped and isinstance(step, Commit):
            write = row.write = step.write
            row.expiry = row.expiry if write.updated is None else write.expiry
            row.version, row.receipts = write.head.version, write.head.receipts
        elif step.known is not None and is_stale(step.known, row):
            stale.append((found, (step.id, step.known)))
        if step.probe is not None:
            probes.append((found, records.Wanted(row.key, step.probe, step.now)))

    rows = batch.rows.values()
    bulk.execute(db, _SAVE_LEASES, [_lease(row) for row in rows if row.moved and not row.write])
    save(db, [(_lease(row), row.write) for row in rows if row.write], large)
    bulk.execute(db, "INSERT INTO actors_notices SELECT *, NULL FROM {rows}", notices)
    watches.announce(db, [row.key for row in rows if row.is_watched and (row.is_news or row.write)])
    if stale:
        answers, readers = zip(*stale, strict=True)
        for found, stored in zip(answers, reading.states(db, readers), strict=True):
            found.state = stored
    if probes:
        answers, wanted = zip(*probes, strict=True)
        for found, (count, _) in zip(answers, records.measure(db, wanted), strict=True):
            found.has_record = count > 0
    return results


def save(
    db: Connection, commits: Sequence[tuple[tuple[bytearray, str, str], Write]], large: bool
) -> None:
    """Each commit is a conversation's key, holder and line, and what to write."""
    if not commits:
        return
    sql = "UPDATE actors_store SET recency = recency + :count RETURNING recency - :count"
    [(recency,)] = db.execute(sql, {"count": len(commits)}).fetchall()
    heads, erased, inserted, outlines, changes = [], [], [], [], []
    for lease, write in commits:
        key, recency = lease[0], recency + 1
        times = write.updated, write.idle_timeout, write.expiry, write.recency or recency
        values = write.metadata_version, write.metadata, write.summary
        heads.append((*lease, *write.head, *times, *values, write.reshaped))
        erased += [(key, *span) for span in write.erased]
        inserted += [(key, *message) for message in write.inserted]
        if write.outline is not None:
            outlines.append((key, write.outline))
        if write.records is not None:
            changes.append((key, write.records))
    bulk.execute(db, _SAVE_COMMITS, heads)
    bulk.execute(db, _ERASE, erased)
    if large:  # a VALUES list would make several copies of every value, all at once
        db.executemany(_INSERT_ONE, inserted)
    else:
        bulk.execute(db, _INSERT, inserted)
    bulk.execute(db, "REPLACE INTO actors_outlines SELECT * FROM {rows}", outlines)
    records.apply(db, changes)


def _lease(row: Loaded) -> tuple[bytearray, str, str]:
    return row.key, row.holder, " ".join(row.waiting)
