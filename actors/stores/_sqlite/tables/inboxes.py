"""Inboxes, their posts and their posts' keys."""

import json
from sqlite3 import Connection

from actors.stores._durable.database import Write
from actors.stores._protocol import (
    MOST_POSTED_BYTES,
    MOST_POSTS,
    POST_KEYS_LAST,
    Due,
    Inbox,
    InboxRead,
    Posted,
    Posting,
    Schedule,
)
from actors.stores._sqlite import bulk
from actors.stores._sqlite.sql import ALIVE, AVAILABLE, AWAITS_ERASURE, id_of, rows

_KEYS_PURGED_AT_ONCE = 5000

_BEFORE_POSTING = f"""
SELECT EXISTS (
    SELECT 1 FROM post_keys WHERE conversation = id AND key = :key
    AND stamp > :stamp - {POST_KEYS_LAST}
), (SELECT count(*) FROM posts WHERE conversation = id),
(SELECT total(length(body)) FROM posts WHERE conversation = id), expiry < min(deadline, :expiry)
FROM conversations WHERE {AVAILABLE}
"""
_UNREAD = "FROM posts WHERE posts.conversation = id AND number > :after"
_READ = f"""
SELECT coalesce(attempts, 0), coalesce(tried, 0),
CASE WHEN (SELECT total(length(body)) {_UNREAD}) <= :most_bytes THEN (
    SELECT json_group_array(json_array(number, stamp, {bulk.blob_as_json("posts", "body")}))
    {_UNREAD}
) END FROM conversations LEFT JOIN inboxes ON inboxes.conversation = id WHERE {AVAILABLE}
"""
_DUE = f"""
SELECT id, owner FROM inboxes CROSS JOIN conversations ON id = conversation
WHERE not_before <= :now AND (tried OR newest <= :quiet OR oldest <= :overdue)
AND :now < expiry AND NOT {ALIVE} AND NOT {AWAITS_ERASURE} ORDER BY oldest LIMIT :limit
"""


def post(db: Connection, posting: Posting) -> Posted | None:
    values = posting._asdict()
    for repeated, count, size, is_put_off in rows(db, _BEFORE_POSTING, **values):
        if repeated:
            return "repeated"
        if count >= MOST_POSTS:
            return "too many"
        if size + len(posting.body) > MOST_POSTED_BYTES:
            return "too large"
        add(db, bulk.key(posting.id), posting.stamp, posting.body)
        if posting.key is not None:
            rows(db, "REPLACE INTO post_keys VALUES (:id, :key, :stamp)", **values)
        if is_put_off:
            sql = "UPDATE conversations SET expiry = min(deadline, :expiry) WHERE id = :id"
            rows(db, sql, **values)
        return "posted"
    return None


def add(db: Connection, key: bytearray, stamp: int, body: bytes) -> None:
    db.execute("INSERT INTO posts (conversation, stamp, body) VALUES (?, ?, ?)", (key, stamp, body))
    db.execute(
        "INSERT INTO inboxes (conversation, oldest, newest) VALUES (?, ?, ?)"
        " ON CONFLICT DO UPDATE SET newest = max(newest, excluded.newest)",
        (key, stamp, stamp),
    )


def read(db: Connection, read: InboxRead, most_bytes: int) -> Inbox | None:
    for attempts, tried, array in rows(db, _READ, most_bytes=most_bytes, **read._asdict()):
        if array is None:
            return Inbox(attempts, tried, (), is_bulky=True)
        posts = [(number, stamp, bulk.blob(db, body)) for number, stamp, body in json.loads(array)]
        return Inbox(attempts, tried, posts)
    return None


def apply(db: Connection, key: bytearray, write: Write) -> None:
    """A commit's part."""
    sql = "DELETE FROM posts WHERE conversation = ? AND (number <= ? OR stamp < ?)"
    db.execute(sql, (key, write.received, write.cleared_at))
    if write.cleared_at:
        sql = "DELETE FROM post_keys WHERE conversation = ? AND stamp < ?"
        db.execute(sql, (key, write.cleared_at))
    if write.answers_inbox:
        sql = "UPDATE inboxes SET attempts = 0, tried = 0, not_before = 0 WHERE conversation = ?"
        db.execute(sql, [key])
    [(oldest,)] = db.execute("SELECT min(stamp) FROM posts WHERE conversation = ?", [key])
    if oldest is None:
        db.execute("DELETE FROM inboxes WHERE conversation = ? AND NOT tried", [key])
    else:
        db.execute("UPDATE inboxes SET oldest = ? WHERE conversation = ?", (oldest, key))


def schedule(db: Connection, schedules: list[Schedule]) -> None:
    sql = """
        UPDATE inboxes SET attempts = column3, tried = column4, not_before = column5
        FROM {rows} WHERE conversation = column1 AND EXISTS (
            SELECT 1 FROM conversations WHERE id = column1 AND instr(holder, column2 || '.') = 1
        )
    """
    bulk.execute(db, sql, [(bulk.key(id), *rest) for id, *rest in schedules])


def any_due(db: Connection, due: Due) -> bool:
    return bool(rows(db, _DUE, **due._replace(limit=1)._asdict()))


def take_due(db: Connection, due: Due) -> list[tuple[str, bytes]]:
    found = rows(db, _DUE, **due._asdict())
    sql = "UPDATE inboxes SET not_before = column2 FROM {rows} WHERE conversation = column1"
    bulk.execute(db, sql, [(key, due.reserve) for key, _ in found])
    return [(id_of(key), owner) for key, owner in found]


def purge_keys(db: Connection, now: int) -> bool:
    """Return whether more is due."""
    sql = """
        DELETE FROM post_keys WHERE (conversation, key) IN (
            SELECT conversation, key FROM post_keys WHERE stamp <= ? LIMIT ?
        )
    """
    purged = db.execute(sql, (now - POST_KEYS_LAST, _KEYS_PURGED_AT_ONCE)).rowcount
    return purged == _KEYS_PURGED_AT_ONCE
