"""Deletion and expiry. A trigger erases whatever belongs to a conversation along with its row.

An owner may have too many conversations to erase while every other writer waits. So deleting them
all only adds a row to `actors_erasures`, which makes them unavailable, and `erase` does the rest.
"""

from sqlite3 import Connection

from actors._durations import NEVER, SECOND
from actors.stores._protocol import (
    SLICE_CONVERSATIONS,
    SLICE_MESSAGES,
    SLICE_RECORDS,
    Deletion,
    Erased,
    Purged,
)
from actors.stores._sqlite import bulk
from actors.stores._sqlite.sql import AVAILABLE, AWAITS_ERASURE, IN_TIME, id_of, rows
from actors.stores._sqlite.tables import watches
from actors.stores._watching import QUICKLY_ERASED

_EXPIRED = f"expiry <= :now AND NOT {IN_TIME}"
_MARK = "REPLACE INTO actors_erasures SELECT :owner, recency FROM actors_store"
_ANY_MARK = "SELECT 1 FROM actors_erasures LIMIT 1"
_PURGE_RECORDS = """
DELETE FROM actors_records
WHERE rowid IN (SELECT rowid FROM actors_records WHERE expires_at <= ? LIMIT ?)
"""


def delete(db: Connection, deletion: Deletion) -> int:
    values = deletion._asdict()
    if deletion.id is not None:
        sql = f"DELETE FROM actors_conversations AS c WHERE {AVAILABLE} RETURNING 1"
        return len(rows(db, sql, **values))
    sql = "DELETE FROM actors_owner_counts WHERE owner = :owner RETURNING conversations"
    for (owned,) in rows(db, sql, **values):
        sql = f"""
            SELECT count(*) FROM actors_conversations AS c
            WHERE {_EXPIRED} AND +owner = :owner AND NOT {AWAITS_ERASURE}
        """
        [(expired,)] = rows(db, sql, **values)
        rows(db, _MARK, **values)
        if owned - expired > QUICKLY_ERASED:
            watches.announce_to(db, deletion.owner, None)
        return int(owned - expired)
    return 0


def erase(db: Connection, owner: bytes | None) -> Erased:
    sql = "SELECT * FROM actors_erasures WHERE owner = coalesce(:owner, owner) LIMIT 1"
    for marked, through in rows(db, sql, owner=owner):
        # Newest first, since those are the likeliest to have a turn running.
        which = "owner = :owner AND serial <= :through ORDER BY recency DESC"
        ids, more = _erase_slice(db, which, owner=marked, through=through)
        if not more:
            rows(db, "DELETE FROM actors_erasures WHERE owner = :owner", owner=marked)
        return Erased(ids, more or (owner is None and bool(rows(db, _ANY_MARK))))
    return Erased([], more=False)


def purge(db: Connection, now: int) -> Purged:
    watches.purge(db)
    dead = rows(db, "DELETE FROM actors_workers WHERE until <= :clock RETURNING id")
    watches.announce_deaths(db, [worker for (worker,) in dead])
    rows(db, "DELETE FROM actors_notices WHERE worker NOT IN (SELECT id FROM actors_workers)")
    ids, more = _erase_slice(db, _EXPIRED, now=now)
    awaits_erasure = bool(rows(db, _ANY_MARK))
    if db.execute(_PURGE_RECORDS, (now, SLICE_RECORDS)).rowcount == SLICE_RECORDS or more:
        return Purged(ids, now, awaits_erasure)
    [(soonest,)] = rows(db, f"SELECT coalesce(min(expiry), {NEVER}) FROM actors_conversations")
    was_spared = soonest <= now  # by a running turn
    return Purged(ids, now + SECOND if was_spared else soonest, awaits_erasure)


def _erase_slice(db: Connection, which: str, **values: object) -> tuple[list[str], bool]:
    """Erase a slice of the matching conversations. Return their ids, and whether more match."""
    sql = f"SELECT id, next_position FROM actors_conversations AS c WHERE {which} LIMIT :most"
    candidates = rows(db, sql, None, most=SLICE_CONVERSATIONS + 1, **values)
    keys, messages = [], 0
    for key, most_messages in candidates[:SLICE_CONVERSATIONS]:
        if messages >= SLICE_MESSAGES:
            break
        keys.append(key)
        messages += most_messages
    sql = "DELETE FROM actors_conversations AS c WHERE id IN (SELECT * FROM {rows})"
    bulk.execute(db, sql, [(key,) for key in keys])
    return [id_of(key) for key in keys], len(keys) < len(candidates)
