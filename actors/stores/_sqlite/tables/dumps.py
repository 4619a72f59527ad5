"""Reads and writes whole conversations for the command line, inside the caller's transaction."""

import time
from collections.abc import Sequence
from sqlite3 import Connection

from actors.stores._durable.admin import BATCH_BYTES, Attempts, Dump, Glance, Outcome, Revision
from actors.stores._durable.database import Head
from actors.stores._sqlite import bulk
from actors.stores._sqlite.sql import ALIVE, AWAITS_ERASURE, IN_TIME, rows
from actors.stores._sqlite.tables import catalog

VISIBLE = f"({IN_TIME} AND NOT {AWAITS_ERASURE})"

_GLANCE = f"""
SELECT owner, recency, receipts, {VISIBLE}, {ALIVE},
    version, generation, metadata_version, updated, expiry,
    (SELECT count(*) FROM posts WHERE conversation = id),
    (SELECT coalesce(max(stamp), 0) FROM posts WHERE conversation = id)
FROM conversations WHERE id = :id
"""
_CONVERSATION = f"""
SELECT owner, name, created, updated, deadline, expiry, generation, metadata_version, metadata,
    summary, (SELECT outline FROM outlines WHERE conversation = id),
    version, next_position, remembered, intact_from, cut, keys, receipts, rewrites
FROM conversations WHERE id = :id AND {VISIBLE}
"""
_MESSAGES = """
SELECT position, time, said IS NOT NULL, alias, systems, body, metadata
FROM messages WHERE conversation = ? ORDER BY position
"""
_POSTS = "SELECT stamp, body FROM posts WHERE conversation = ? ORDER BY number"
_POST_KEYS = "SELECT key, stamp FROM post_keys WHERE conversation = ? ORDER BY key"
_ATTEMPTS = """
SELECT oldest, newest, attempts, not_before,
    (SELECT count(*) FROM posts WHERE posts.conversation = inboxes.conversation AND number <= tried)
FROM inboxes WHERE conversation = ? AND tried <> 0
"""
_FREE_NAME = f"DELETE FROM conversations WHERE owner = :owner AND name = :name AND NOT {VISIBLE}"
_SET_ATTEMPTS = """
REPLACE INTO inboxes (conversation, oldest, newest, attempts, not_before, tried)
SELECT :id, :oldest, :newest, :attempts, :not_before, coalesce(max(number), 1)
FROM (SELECT number FROM posts WHERE conversation = :id ORDER BY number LIMIT :posts_tried)
"""


def glance(db: Connection, ids: Sequence[str]) -> dict[str, Glance]:
    found, now = {}, time.time_ns()
    for id in ids:
        for owner, recency, receipts, available, held, *revision in rows(db, _GLANCE, id, now=now):
            flags = bool(available), bool(held)
            found[id] = Glance(id, owner, recency, receipts, *flags, Revision(*revision))
    return found


def read(db: Connection, ids: Sequence[str]) -> list[Dump | None]:
    found, size = [], 0
    for id in ids:
        dump = _read_one(db, id)
        found.append(dump)
        size += dump.size() if dump else 0
        if size >= BATCH_BYTES:
            break
    return found


def _read_one(db: Connection, id: str) -> Dump | None:
    found = rows(db, _CONVERSATION, id, now=time.time_ns())
    if not found:
        return None
    key, count = [bulk.key(id)], len(Head._fields)
    columns, head = found[0][:-count], Head(*found[0][-count:])
    # SQLite gives 0 and 1, where PostgreSQL will take only a bool.
    messages = [(row[0], row[1], bool(row[2]), *row[3:]) for row in db.execute(_MESSAGES, key)]
    posts, post_keys = db.execute(_POSTS, key).fetchall(), db.execute(_POST_KEYS, key).fetchall()
    attempts = db.execute(_ATTEMPTS, key).fetchone()
    inbox = posts, post_keys, attempts and Attempts(*attempts)
    return Dump._make((id, *columns, head._replace(cut=bool(head.cut)), messages, *inbox))


def remove(db: Connection, glances: Sequence[Glance]) -> int:
    current = glance(db, [seen.id for seen in glances])
    unchanged = [seen.id for seen in glances if current.get(seen.id) == seen]
    for id in unchanged:
        rows(db, "DELETE FROM conversations WHERE id = :id", id)
    return len(unchanged)


def put(db: Connection, dumps: Sequence[Dump], replacing: Sequence[Glance]) -> dict[str, Outcome]:
    remove(db, replacing)
    outcomes: dict[str, Outcome] = dict.fromkeys(glance(db, [d.id for d in dumps]), "exists")
    fresh = [dump for dump in dumps if dump.id not in outcomes]
    for dump in fresh:
        if dump.name is not None:
            rows(db, _FREE_NAME, owner=dump.owner, name=dump.name, now=time.time_ns())
        if dump.attempts is not None:
            _use_up_a_post_number(db)
    refusals = catalog.create(db, [dump.as_new() for dump in fresh])
    for dump, refusal in zip(fresh, refusals, strict=True):
        outcomes[dump.id] = "name taken" if refusal else "stored"
        if not refusal:
            _complete(db, dump)
    return outcomes


def _use_up_a_post_number(db: Connection) -> None:
    """So that 1 is below every real post's, and can stand for a tried post that has left."""
    added = db.execute("INSERT INTO posts (conversation, stamp, body) VALUES (x'', 0, x'')")
    db.execute("DELETE FROM posts WHERE number = ?", [added.lastrowid])


def _complete(db: Connection, dump: Dump) -> None:
    if dump.generation:
        sql = "UPDATE conversations SET generation = :generation WHERE id = :id"
        rows(db, sql, dump.id, generation=dump.generation)
    for key, stamp in dump.post_keys:
        sql = "INSERT INTO post_keys (conversation, key, stamp) VALUES (:id, :key, :stamp)"
        rows(db, sql, dump.id, key=key, stamp=stamp)
    if dump.attempts is not None:
        rows(db, _SET_ATTEMPTS, dump.id, **dump.attempts._asdict())
