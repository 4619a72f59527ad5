"""The `Database` for SQLite."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any
from uuid import UUID

import apsw

from actors._errors import StoreError
from actors.stores._durable.database import Listed, New, Stored, Wanted
from actors.stores._durable.rows import MessageRow, Step
from actors.stores._protocol import NEVER, PURGE_CHUNK, Purged
from actors.stores._sqlite import schema
from actors.stores._sqlite.connection import Connection
from actors.stores._sqlite.exchange import exchange

_THIS = "id = unhex(?, '-')"


class SQLite:
    def __init__(self, path: Path) -> None:
        # Two, so that reading never waits for a flush or for another process's write lock.
        self._writer, self._reader = Connection(path), Connection(path)
        self._opened = False

    async def open(self) -> None:
        await self._writer.run("bare", schema.is_new)  # before anything touches a stranger's file
        await self._writer.run("bare", self._switch_to_wal)
        await self._writer.run("write", _prepare)
        self._opened = True

    def _switch_to_wal(self, db: apsw.Connection) -> None:
        while True:
            try:
                db.pragma("journal_mode", "WAL")
                return
            except apsw.BusyError:  # this statement does not call the busy handler
                if not self._writer.keep_waiting():
                    raise

    def hurry(self) -> None:
        self._writer.patience = self._reader.patience = 1

    async def close(self) -> None:
        await self._reader.close()
        if self._opened:
            with suppress(StoreError):  # deleted text lingers in the log until it is truncated
                await self._writer.run("bare", lambda db: db.pragma("wal_checkpoint", "TRUNCATE"))
        await self._writer.close()

    async def exchange(self, steps: list[Step]) -> list[object]:
        flush = any(step.commits for step in steps)
        return await self._writer.run("write" if flush else "lease", lambda db: exchange(db, steps))

    async def create(self, news: list[New]) -> Sequence[object]:
        return await self._writer.run("write", lambda db: [_create(db, new) for new in news])

    async def read(self, wanted: list[Wanted]) -> Sequence[Stored | None]:
        return await self._reader.run("read", lambda db: [_read(db, one) for one in wanted])

    async def delete(self, owner: bytes, id: str, now: int) -> bool:
        sql = f"DELETE FROM conversations WHERE {_THIS} AND owner = ? AND expires > ? RETURNING 1"
        return bool(await self._writer.run("write", lambda db: _all(db, sql, id, owner, now)))

    async def delete_all(self, owner: bytes, now: int) -> list[str]:
        sql = "DELETE FROM conversations WHERE owner = ? RETURNING id, expires"
        rows = await self._writer.run("write", lambda db: _all(db, sql, owner))
        return [_text(id) for id, expires in rows if expires > now]

    async def purge(self, now: int) -> Purged:
        return await self._writer.run("write", lambda db: _purge(db, now))

    async def conversations(self, owner: bytes, before: int, limit: int, now: int) -> list[Listed]:
        sql = (
            "SELECT id, created, updated, expires, metadata, recency FROM conversations"
            " WHERE owner = ? AND recency < ? AND +expires > ? ORDER BY recency DESC LIMIT ?"
        )
        rows = await self._reader.run("read", lambda db: _all(db, sql, owner, before, now, limit))
        return [Listed(_text(id), *rest) for id, *rest in rows]

    async def transcript(
        self, owner: bytes, id: str, start: int, limit: int, now: int
    ) -> Sequence[MessageRow] | None:
        def work(db: apsw.Connection) -> list[MessageRow] | None:
            sql = f"SELECT 1 FROM conversations WHERE {_THIS} AND owner = ? AND expires > ?"
            if not _all(db, sql, id, owner, now):
                return None
            sql = (
                "SELECT position, time, origin, body FROM messages WHERE conversation ="
                " unhex(?, '-') AND position >= ? AND origin = position ORDER BY position LIMIT ?"
            )
            return _all(db, sql, id, start, limit)

        return await self._reader.run("read", work)


def _all(db: apsw.Connection, sql: str, *values: Any) -> list[Any]:
    return db.execute(sql, values).fetchall()


def _text(id: bytes) -> str:
    return str(UUID(bytes=id))


def _prepare(db: apsw.Connection) -> None:
    schema.create_if_new(db)
    db.execute("UPDATE counters SET recency = recency")  # a read-only file fails now, not later


def _create(db: apsw.Connection, new: New) -> object:
    total, recency = db.execute("SELECT conversations, recency + 1 FROM counters").get
    owned = 0
    if new.caps.per_owner is not None:
        owned = db.execute("SELECT count(*) FROM conversations WHERE owner = ?", (new.owner,)).get
    if refusal := new.caps.refusal(total, owned):
        return refusal
    db.execute(
        "INSERT INTO conversations (id, owner, created, updated, deadline, expires, recency,"
        " metadata) VALUES (unhex(?, '-'), ?, ?, ?, ?, ?, ?, ?)",
        (new.id, new.owner, new.now, new.now, new.deadline, new.expires, recency, new.metadata),
    )
    db.execute("UPDATE counters SET conversations = ?, recency = ?", (total + 1, recency))
    return None


def _read(db: apsw.Connection, wanted: Wanted) -> Stored | None:
    row = db.execute(
        "SELECT deadline, expires, version, next_position, remembered, keys,"
        f" iif(version = ?, NULL, metadata) FROM conversations WHERE {_THIS} AND owner = ?",
        (wanted.version, wanted.id, wanted.owner),
    ).get
    if row is None:
        return None
    stored = Stored._make((*row, ()))
    if stored.next_position == wanted.next_position:
        return stored
    sql = (
        "SELECT position, time, origin, body FROM json_each(?) AS span CROSS JOIN messages"
        " WHERE conversation = unhex(?, '-')"
        " AND position BETWEEN max(span.value ->> 0, ?) AND span.value ->> 1"
    )
    return stored._replace(
        messages=_all(db, sql, stored.remembered, wanted.id, wanted.next_position)
    )


def _purge(db: apsw.Connection, now: int) -> Purged:
    sql = (
        "DELETE FROM conversations WHERE rowid IN"
        " (SELECT rowid FROM conversations WHERE expires <= ? LIMIT ?) RETURNING id"
    )
    ids = [_text(id) for (id,) in _all(db, sql, now, PURGE_CHUNK)]
    return Purged(ids, db.execute("SELECT min(expires) FROM conversations").get or NEVER)
