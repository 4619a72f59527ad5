"""Watchers, and what is announced to them. Deletions are announced by the delete trigger."""

import json
from collections.abc import Sequence
from sqlite3 import Connection

from actors.stores._sqlite import bulk
from actors.stores._sqlite.sql import id_of, rows
from actors.stores._watching import ANNOUNCEMENTS_A_POLL, Announcement, Polled, WatchPoll

_INTO = "INSERT INTO actors_announcements (watcher, owner, conversation)"
_ANNOUNCE = f"""{_INTO} SELECT watcher, owner, id FROM {{rows}}
CROSS JOIN actors_conversations ON id = column1 CROSS JOIN actors_watches USING (owner)
"""
_ANNOUNCE_ORPHANS = f"""{_INTO} SELECT watcher, owner, id
FROM actors_conversations CROSS JOIN actors_watches USING (owner)
WHERE id IN (SELECT scope FROM actors_records INDEXED BY actors_expiring WHERE expires_at > 0)
AND substr(holder, 1, instr(holder, '.') - 1) IN (SELECT value FROM json_each(:workers))
"""
_OPEN = "INSERT OR IGNORE INTO actors_watchers SELECT :watcher, 0, 0 WHERE :confirmed = 0"
_RENEW = """
UPDATE actors_watchers SET until = :clock + :lasts, last_poll = :number
WHERE id = :watcher AND last_poll BETWEEN :confirmed AND :number - 1 RETURNING 1
"""
_IS_KNOWN = "SELECT 1 FROM actors_watchers WHERE id = :watcher AND last_poll >= :confirmed"
_DROP = "DELETE FROM actors_watches WHERE (owner, watcher) IN (SELECT * FROM {rows})"
_FORGET = "DELETE FROM actors_announcements WHERE (watcher, id) IN (SELECT * FROM {rows})"
_UNSEEN = """
SELECT json_group_array(json_array(id, hex(owner), hex(conversation)))
FROM (SELECT * FROM actors_announcements WHERE watcher = :watcher LIMIT :most)
"""
_NEEDS_PURGE = """
SELECT EXISTS (SELECT 1 FROM actors_conversations WHERE expiry <= :now)
    OR EXISTS (SELECT 1 FROM actors_erasures)
    OR EXISTS (SELECT 1 FROM actors_workers WHERE until <= :clock)
"""


def announce(db: Connection, keys: Sequence[bytearray]) -> None:
    bulk.execute(db, _ANNOUNCE, [(key,) for key in keys])


def announce_to(db: Connection, owner: bytes, id: str | None) -> None:
    sql = f"{_INTO} SELECT watcher, owner, :id FROM actors_watches WHERE owner = :owner"
    rows(db, sql, id, owner=owner)


def announce_deaths(db: Connection, workers: Sequence[str]) -> None:
    if workers and rows(db, "SELECT 1 FROM actors_watchers LIMIT 1"):
        rows(db, _ANNOUNCE_ORPHANS, workers=json.dumps(workers))


def poll(db: Connection, poll: WatchPoll) -> Polled:
    values, watcher = poll._asdict(), poll.watcher
    if poll.lasts is None:
        is_known = rows(db, _IS_KNOWN, **values)
    else:
        rows(db, _OPEN, **values)
        is_known = rows(db, _RENEW, **values)
    if not is_known:
        return Polled(False)
    if poll.lasts == 0:
        purge(db)
    elif poll.lasts is not None:
        added = [(owner, watcher) for owner in poll.add]
        bulk.execute(db, "INSERT OR IGNORE INTO actors_watches SELECT * FROM {rows}", added)
        bulk.execute(db, _DROP, [(owner, watcher) for owner in poll.drop])
    bulk.execute(db, _FORGET, [(watcher, id) for id in poll.seen])

    [(unseen,)] = rows(db, _UNSEEN, watcher=watcher, most=ANNOUNCEMENTS_A_POLL)
    announcements = [
        Announcement(id, bytes.fromhex(owner), id_of(bytes.fromhex(key)) if key else None)
        for id, owner, key in json.loads(unseen)
    ]
    [(needs_purge,)] = rows(db, _NEEDS_PURGE, now=poll.now)
    return Polled(True, announcements, (), bool(needs_purge))


def purge(db: Connection) -> None:
    sql = "DELETE FROM actors_watchers WHERE until <= :clock RETURNING id"
    for watcher in rows(db, sql):
        db.execute("DELETE FROM actors_watches WHERE watcher = ?", watcher)
        db.execute("DELETE FROM actors_announcements WHERE watcher = ?", watcher)
