"""The real SQLite store, with its connections swapped for links to one database in memory."""

import json
import sqlite3
from collections import Counter
from contextlib import contextmanager
from functools import cache, lru_cache, partial
from unittest.mock import patch

from actors.stores import SQLiteStore
from actors.stores._durable.cipher import Cipher
from actors.stores._durable.codec import Codec
from actors.stores._sqlite import bulk, schema
from tests.simulation.machine.link import Link
from tests.simulation.machine.loop import PROCESS
from tests.simulation.machine.rows import Row, contents_of

_IS_DELETED = """
serial <= coalesce((SELECT through FROM erasures WHERE erasures.owner = conversations.owner), -1)
"""
_ROWS = f"""
SELECT id, owner, name, holder, waiting, deadline, expiry,
    coalesce((SELECT attempts FROM inboxes WHERE conversation = id), 0), version,
    generation, metadata_version, (SELECT group_concat(number) FROM posts WHERE conversation = id)
FROM conversations WHERE NOT {_IS_DELETED} ORDER BY rowid
"""
_HEAD = "SELECT remembered, metadata, summary, keys FROM conversations WHERE id = ?"
_MESSAGES = """
SELECT position, time, said, alias, systems, body, metadata FROM messages
WHERE conversation = ? ORDER BY position
"""
_POSTS = "SELECT body FROM posts WHERE conversation = ? ORDER BY number"
_POST_KEYS = "SELECT key FROM post_keys WHERE conversation = ?"


class Connection(Link):
    def __init__(self, world, db, *_):
        super().__init__(world, PROCESS.get())
        self._db = db

    async def run(self, access, work):
        if work.__qualname__.startswith("SQLite.publish."):
            access = "publish"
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
        self._keys = [bytes(range(32))] if world.scenario.store == "encrypted" else None
        self._cipher = Cipher(self._keys)
        self._codec = Codec(self._cipher)

    @contextmanager
    def installed(self):
        for table in self._tables():
            self._db.execute(f"DELETE FROM {table}")
        self._db.execute("INSERT INTO counters VALUES (0, 0)")
        connect = partial(Connection, self._world, self._db)
        with patch("actors.stores._sqlite.database.Connection", connect):
            yield

    def store(self):
        lease = self._world.scenario.lease
        return SQLiteStore("/simulated.db", lease=lease, encryption_keys=self._keys)

    def rows(self):
        return {_id_of(row[0]): Row(*row[1:9], row[9:]) for row in self._db.execute(_ROWS)}

    def awaiting_erasure(self):
        sql = f"SELECT id FROM conversations WHERE {_IS_DELETED}"
        return [_id_of(key) for (key,) in self._db.execute(sql)]

    def contents(self, id):
        db, key, codec = self._db, [bulk.key(id)], self._codec
        [(remembered, metadata, summary, keys)] = db.execute(_HEAD, key)
        return contents_of(
            id,
            codec.entries(id, db.execute(_MESSAGES, key)),
            json.loads(remembered),
            codec.open_metadata(id, None, metadata),
            summary and json.loads(self._cipher.open(summary, id, "summary")),
            keys,
            [self._cipher.open(body, id, "post") for (body,) in db.execute(_POSTS, key)],
            [post_key for (post_key,) in db.execute(_POST_KEYS, key)],
        )

    def replies(self, id):
        sql = "SELECT id FROM replies WHERE conversation = ?"
        return {reply_id for (reply_id,) in self._db.execute(sql, [bulk.key(id)])}

    def is_alive(self, worker):
        sql = "SELECT 1 FROM workers WHERE id = ? AND until > ?"
        return bool(self._db.execute(sql, (worker, self._world.loop.time_ns())).fetchall())

    def leftovers(self, marker):
        """Rows and counts of removed conversations, and `marker` despite encryption."""
        found = []
        for table in self._tables():
            rows = self._db.execute(f"SELECT * FROM {table}")
            columns, values = [column for column, *_ in rows.description], rows.fetchall()
            if self._keys and marker in repr(values):
                found.append(f"plain text in {table}")
            if "conversation" in columns and table != "notices":
                ids = {_id_of(row[columns.index("conversation")]) for row in values}
                if ids - self.rows().keys():
                    found.append(f"orphans in {table}")
        owners = Counter(row.owner for row in self.rows().values())
        if dict(self._db.execute("SELECT * FROM owner_counts")) != owners:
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
