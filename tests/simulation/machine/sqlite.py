"""The real SQLite store, with its connections swapped for links to one database in memory."""

import json
import sqlite3
from collections import Counter
from contextlib import contextmanager
from functools import cache, lru_cache, partial
from unittest.mock import patch

from actors.stores import SQLiteStore
from actors.stores._durable.cipher import Cipher
from actors.stores._durable.codec import Codec, details_in
from actors.stores._sqlite import bulk, schema
from actors.stores._sqlite.tables import records
from tests.simulation.machine.link import Link
from tests.simulation.machine.loop import PROCESS
from tests.simulation.machine.rows import UNCOUNTED, Row, contents_of

KEYS = bytes(range(32)), bytes(range(1, 33))

_IS_DELETED = "serial <= coalesce((SELECT through FROM actors_erasures WHERE owner = c.owner), -1)"
_ROWS = f"""
SELECT id, owner, name, holder, waiting, deadline, expiry, (
    SELECT total(max(key + 0, 1)) FROM actors_records WHERE scope = id AND kind = 'attempts'
), version, generation, metadata_version, numbered, (
    SELECT group_concat(kind || key || seq || ' ' || coalesce(due_at, '')) FROM actors_records
    WHERE scope = id AND kind IN {UNCOUNTED}
)
FROM actors_conversations c WHERE NOT {_IS_DELETED} ORDER BY rowid
"""
_HEAD = (
    "SELECT owner, remembered, details, metadata, summary FROM actors_conversations WHERE id = ?"
)
_MESSAGES = """
SELECT position, time, said, alias, systems, body, metadata FROM actors_messages
WHERE conversation = ? ORDER BY position
"""
_RECORDS = """
SELECT kind, key, seq, body, due_at FROM actors_records WHERE scope = ? ORDER BY kind, key, seq
"""
_PLAIN_VALUES = """
SELECT value FROM (
    SELECT body AS value FROM actors_messages UNION ALL SELECT metadata FROM actors_messages
    UNION ALL SELECT metadata FROM actors_conversations
    UNION ALL SELECT summary FROM actors_conversations UNION ALL SELECT body FROM actors_records
) WHERE value >= x'03'
"""


class Connection(Link):
    def __init__(self, world, db, *_):
        super().__init__(world, PROCESS.get())
        self._db = db

    async def run(self, access, work):
        if access == "lease" and work.__qualname__.startswith("SQLite._write."):
            access = "publish"
        elif work.__qualname__.startswith("SQLite.hand_over."):
            access = "handover"
        return await self.call(access, partial(self._transact, access, work))

    async def close(self):
        pass

    def _transact(self, access, work):
        if access == "bare":
            return work(self._db)
        with self._db:
            self._db.execute("BEGIN")
            return work(self._db)


class SimulatedSQLite:
    def __init__(self, world):
        self._world, self._db = world, _database()
        self._cipher = Cipher(KEYS)
        self._plain = set()
        self._codec = Codec(self._cipher)

    @contextmanager
    def installed(self):
        for table in self._tables():
            self._db.execute(f"DELETE FROM {table}")
        self._db.execute("INSERT INTO actors_store VALUES (3, hex(zeroblob(16)), 0, 0)")
        connect = partial(Connection, self._world, self._db)
        with (
            patch("actors.stores._sqlite.database.Connection", connect),
            patch.object(records, "_edit_round", partial(self._observed, records._edit_round)),
        ):
            yield

    def _observed(self, edit_round, *arguments):
        """A batch may set a timer and replace it, so the oracle must see each of its rounds."""
        results = edit_round(*arguments)
        self._world.oracle.observe(self._world.writer)
        return results

    def store(self, keys):
        lease = self._world.scenario.lease
        return SQLiteStore("/simulated.db", lease=lease, encryption_keys=keys)

    def rows(self):
        if self._world.scenario.store == "gets a key":
            self._check_nothing_plain_is_new()
        return {_id_of(row[0]): Row(*row[1:9], row[9:]) for row in self._db.execute(_ROWS)}

    def awaiting_erasure(self):
        sql = f"SELECT id FROM actors_conversations c WHERE {_IS_DELETED}"
        return [_id_of(key) for (key,) in self._db.execute(sql)]

    def contents(self, id, ids):
        db, key, codec = self._db, [bulk.key(id)], self._codec
        [(owner, remembered, details, metadata, summary)] = db.execute(_HEAD, key)
        return contents_of(
            id,
            ids,
            owner,
            codec.entries(id, db.execute(_MESSAGES, key)),
            json.loads(remembered),
            details_in(details),
            codec.open_metadata(id, None, metadata),
            summary and json.loads(self._cipher.open(summary, id, "summary")),
            codec.open_records(id, db.execute(_RECORDS, key)),
        )

    def dump(self):
        return [self._db.execute(f"SELECT * FROM {table}").fetchall() for table in self._tables()]

    def replies(self, id):
        sql = "SELECT key FROM actors_records WHERE scope = ? AND kind IN ('reply', 'events')"
        return {reply_id for (reply_id,) in self._db.execute(sql, [bulk.key(id)])}

    def awaits_sealing(self):
        return b"" in self._headers()

    def _headers(self):
        return {header for (header,) in self._db.execute("SELECT header FROM actors_keys")}

    def _check_nothing_plain_is_new(self):
        plain = {value for (value,) in self._db.execute(_PLAIN_VALUES)}
        if self._headers() - {b""}:
            self._world.require(plain <= self._plain, "plain text went into an encrypted store")
            if plain < self._plain:
                self._world.note("keys: plain text was sealed")
        self._plain = plain

    def is_alive(self, worker):
        sql = "SELECT 1 FROM actors_workers WHERE id = ? AND until > ?"
        return bool(self._db.execute(sql, (worker, self._world.loop.time_ns())).fetchall())

    def leftovers(self, marker):
        """Rows and counts of removed conversations, and `marker` despite encryption."""
        found = []
        for table in self._tables():
            rows = self._db.execute(f"SELECT * FROM {table}")
            columns, values = [column for column, *_ in rows.description], rows.fetchall()
            if self._world.has_keys and marker in repr(values):
                found.append(f"plain text in {table}")
            for column in {"conversation", "scope"} & set(columns):
                ids = {_id_of(row[columns.index(column)]) for row in values}
                if ids - self.rows().keys() and table != "actors_notices":
                    found.append(f"orphans in {table}")
        owners = Counter(row.owner for row in self.rows().values())
        if dict(self._db.execute("SELECT * FROM actors_owner_counts")) != owners:
            found.append("a wrong count of an owner's")
        return found

    def _tables(self):
        sql = "SELECT name FROM sqlite_schema WHERE type = 'table'"
        return [name for (name,) in self._db.execute(sql).fetchall()]


@lru_cache(64)
def _id_of(key):
    text = key.hex()
    return f"{text[:8]}-{text[8:12]}-{text[12:16]}-{text[16:20]}-{text[20:]}"


@cache
def _database():
    """One for all seeds, since compiling the statements would take longer than a run."""
    db = sqlite3.connect(":memory:", isolation_level=None, cached_statements=1000)
    schema.prepare(db)
    return db
