"""Reads and writes whole conversations for the command line, inside the caller's transaction."""

from collections.abc import Sequence
from sqlite3 import Connection

from actors.stores._durable import admin
from actors.stores._durable.admin import BATCH_BYTES, Dump, Glance, Outcome, Revision
from actors.stores._sqlite.sql import ALIVE, VISIBLE, rows
from actors.stores._sqlite.tables import catalog, keys

_GLANCE = f"""
SELECT owner, recency, receipts, {VISIBLE}, {ALIVE}, {", ".join(Revision._fields)}
FROM actors_conversations c WHERE id = :id
"""
_CONVERSATION = f"SELECT {admin.DUMPED} FROM actors_conversations c WHERE id = :id AND {VISIBLE}"
_MESSAGES = """
SELECT position, time, said IS NOT NULL, alias, systems, body, metadata
FROM actors_messages WHERE conversation = :id ORDER BY position
"""
_RECORDS = """
SELECT kind, key, seq, body, due_at FROM actors_records
WHERE scope = :id AND expires_at ISNULL ORDER BY kind, key, seq
"""
_FREE_NAME = f"""
DELETE FROM actors_conversations AS c WHERE owner = :owner AND name = :name AND NOT {VISIBLE}
"""


def glance(db: Connection, ids: Sequence[str]) -> dict[str, Glance]:
    found = {}
    for id in ids:
        for owner, recency, receipts, available, held, *revision in rows(db, _GLANCE, id):
            flags = bool(available), bool(held)
            found[id] = Glance(id, owner, recency, receipts, *flags, Revision(*revision))
    return found


def read(db: Connection, ids: Sequence[str]) -> list[Dump | None]:
    found, size = list[Dump | None](), 0
    for id in ids:
        found.append(None)
        for columns in rows(db, _CONVERSATION, id):
            # SQLite gives 0 and 1, where PostgreSQL will take only a bool.
            messages = [(m[0], m[1], bool(m[2]), *m[3:]) for m in rows(db, _MESSAGES, id)]
            found[-1] = dump = admin.dump_of(id, columns, messages, rows(db, _RECORDS, id))
            size += admin.size_of(dump)
        if size >= BATCH_BYTES:
            break
    return found


def remove(db: Connection, glances: Sequence[Glance]) -> int:
    current = glance(db, [seen.id for seen in glances])
    unchanged = [seen.id for seen in glances if current.get(seen.id) == seen]
    for id in unchanged:
        rows(db, "DELETE FROM actors_conversations WHERE id = :id", id)
    return len(unchanged)


def put(db: Connection, dumps: Sequence[Dump], replacing: Sequence[Glance]) -> dict[str, Outcome]:
    remove(db, replacing)
    outcomes: dict[str, Outcome] = dict.fromkeys(glance(db, [d.id for d in dumps]), "exists")
    fresh = [dump for dump in dumps if dump.id not in outcomes]
    for header in admin.headers_in(fresh):
        keys.note(db, header)
    for dump in fresh:
        if dump.name is not None:
            rows(db, _FREE_NAME, owner=dump.owner, name=dump.name)
    for dump, refusal in zip(fresh, catalog.create(db, fresh), strict=True):
        outcomes[dump.id] = "name taken" if refusal else "stored"
    return outcomes
