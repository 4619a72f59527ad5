"""Replies and their events."""

import time
from sqlite3 import Connection

from actors._durations import NEVER
from actors.stores._protocol import KEPT_FOR, Publication, ReplyRead, ReplyRecord
from actors.stores._sqlite import bulk
from actors.stores._sqlite.sql import AWAITS_ERASURE

_PURGED_AT_ONCE = 5000

_ALIVE = """EXISTS (
    SELECT 1 FROM workers WHERE workers.id = substr({0}, 1, instr({0}, '.') - 1)
    AND workers.until > {1}
)"""
_TAKE_KEYS = """
UPDATE replies SET key = NULL FROM {rows} WHERE conversation = column1 AND key = column2
"""
_OPEN = """
INSERT OR IGNORE INTO replies (conversation, id, parent_id, key, progress)
SELECT column1, column2, column3, column4, x'' FROM {rows} CROSS JOIN conversations ON id = column1
"""
_ADD_EVENTS = """
INSERT OR IGNORE INTO events SELECT column1, column2, column3, column4
FROM {rows} CROSS JOIN replies ON conversation = column1 AND id = column2 AND NOT ended
"""
_PROGRESS = """
UPDATE replies SET progress = column3, until = column4, ended = column4 NOTNULL,
    total = max(total, column5)
FROM {rows} WHERE conversation = column1 AND id = column2 AND NOT ended
"""
_HOLDS = "substr(holder, 1, length(r.id) + 1) = r.id || '.'"
_UNSEEN = "FROM events WHERE conversation = conversations.id AND reply = r.id AND total > column7"
_READ = f"""
SELECT json_group_array(json_array(
    column1, r.id, parent_id, hex(progress), ended, total,
    {_ALIVE.format("r.id", "column8")}, {_HOLDS},
    json(CASE WHEN (SELECT total(length(body)) {_UNSEEN}) <= column9 THEN (
        SELECT json_group_array(json_array(total, {bulk.blob_as_json("events", "body")}))
        {_UNSEEN}
    ) END)
))
FROM {{rows}} CROSS JOIN conversations ON conversations.id = column2 AND +owner = column3
    AND NOT {AWAITS_ERASURE}
    AND (column4 < expiry OR (column4 < deadline AND {_ALIVE.format("holder", "column8")}))
LEFT JOIN replies r ON r.conversation = conversations.id AND r.id = coalesce(column5, (
    SELECT r.id FROM replies r
    WHERE r.conversation = conversations.id AND iif(column6 NOTNULL, key = column6, {_HOLDS})
)) AND (r.until ISNULL OR column4 < r.until)
"""


def publish(db: Connection, publications: list[Publication]) -> None:
    keys, opened, events = [], [], []
    latest: dict[str, tuple[object, ...]] = {}
    counts: dict[str, int] = {}
    ended: set[str] = set()
    for news in publications:
        if news.id in ended:
            continue
        key = bulk.key(news.conversation_id)
        if news.opens:
            opened.append((key, news.id, news.parent_id, news.key))
        if news.key is not None:
            keys.append((key, news.key))
        if news.events:
            events.append((key, news.id, news.total, news.events))
        if news.until is not None:
            ended.add(news.id)
        counts[news.id] = max(news.total, counts.get(news.id, 0))
        latest[news.id] = key, news.id, news.progress, news.until, counts[news.id]
    bulk.execute(db, _TAKE_KEYS, keys)
    bulk.execute(db, _OPEN, opened)
    bulk.execute(db, _ADD_EVENTS, events)
    bulk.execute(db, _PROGRESS, list(latest.values()))


def read(db: Connection, reads: list[ReplyRead], most_bytes: int) -> list[ReplyRecord | None]:
    clock = time.time_ns()
    asked = [
        (
            n,
            bulk.key(id),
            owner,
            now,
            reply,
            key,
            NEVER if seen is None else seen,
            clock,
            most_bytes,
        )
        for n, (id, owner, now, reply, key, seen) in enumerate(reads)
    ]
    found: list[ReplyRecord | None] = [None] * len(reads)
    for n, id, parent_id, progress, ended, total, alive, holds, events in bulk.execute(
        db, _READ, asked
    ):
        found[n] = ReplyRecord(
            id or "",
            parent_id,
            bytes.fromhex(progress),
            bool(ended),
            total or 0,
            bool(alive),
            bool(holds),
            [(total, bulk.blob(db, body)) for total, body in events or ()],
            is_bulky=events is None,
        )
    return found


def purge(db: Connection, now: int) -> bool:
    """Return whether more is due."""
    alive = _ALIVE.format("replies.id", "?")
    sql = f"UPDATE replies SET until = ? WHERE until ISNULL AND NOT {alive}"
    db.execute(sql, (now + KEPT_FOR, time.time_ns()))
    sql = "DELETE FROM replies WHERE rowid IN (SELECT rowid FROM replies WHERE until <= ? LIMIT ?)"
    return db.execute(sql, (now, _PURGED_AT_ONCE)).rowcount == _PURGED_AT_ONCE
