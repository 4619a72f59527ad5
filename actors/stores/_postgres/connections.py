"""Connections to PostgreSQL, made on demand and dropped at the first doubt, and their errors."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

import anyio
import asyncpg

from actors._errors import CommitUnknown, StoreError
from actors.stores._durable.database import Unreachable

T = TypeVar("T")

_TIMEOUT_SECONDS = 10
_ATTEMPTS = 50
_COLLISIONS = {"40001", "40P01"}  # where the default isolation is stricter, or deletes deadlock
_GONE = ("08", "57P")
_CAUSES = {
    "28000": "the server refused the user",
    "28P01": "the server refused the user or password",
    "3D000": "the database does not exist",
    "3F000": "there is no schema to create the tables in",
    "42501": "permission was denied",
    "42P07": "a table named actors_... exists, and is not a conversation-actors table",
    "42703": "a table named actors_... exists, and is not a conversation-actors table",
    "53100": "the server's disk is full",
    "53300": "the server has too many connections",
    "57P03": "the server is starting or stopping",
}


class Connections:
    """There are never more than callers at one time, and the only callers are the batchers."""

    def __init__(self, dsn: str) -> None:
        self._dsn = dsn
        self._idle: list[Any] = []

    async def fetch(self, sql: str, *values: object, writes: bool = False) -> list[Any]:
        rows: list[Any] = await self.run(lambda db: db.fetch(sql, *values), writes=writes)
        return rows

    async def run(self, work: Callable[[Any], Awaitable[T]], *, writes: bool) -> T:
        for _ in range(_ATTEMPTS):
            db = await self._take()
            try:
                with anyio.fail_after(_TIMEOUT_SECONDS):
                    result = await work(db)
            except BaseException as error:
                if isinstance(error, StoreError) or not isinstance(error, Exception):
                    db.terminate()
                    raise
                self._idle.append(db)
                failure = _explain(error, writes)
                if _state(error) not in _COLLISIONS:
                    break
            else:
                self._idle.append(db)
                return result
        if isinstance(failure, Unreachable | CommitUnknown):
            await self.close(politely=False)  # this one, and the others to the same server
        raise failure  # out here it has no context, and the server's text can quote a row

    async def close(self, *, politely: bool = True) -> None:
        idle, self._idle = self._idle, []
        for db in idle:
            if politely:
                with anyio.move_on_after(0.2), suppress(Exception):
                    await db.close()
            db.terminate()

    async def _take(self) -> Any:
        while self._idle:
            if not (db := self._idle.pop()).is_closed():
                return db
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            raise StoreError("PostgresStore needs asyncio or uvloop") from None
        try:
            # No statement cache, because behind PgBouncer each transaction may get another server.
            return await asyncpg.connect(
                self._dsn, statement_cache_size=0, timeout=_TIMEOUT_SECONDS
            )
        except ValueError:
            cause = "the URL is not valid; percent-encode any special character in the password"
        except Exception as error:
            cause = _CAUSES.get(
                _state(error), f"the server is unreachable ({type(error).__name__})"
            )
        raise Unreachable(f"cannot connect to PostgreSQL: {cause}")


def _state(error: Exception) -> str:
    return getattr(error, "sqlstate", None) or ""


def _explain(error: Exception, writes: bool) -> StoreError:
    state, name = _state(error), type(error).__name__
    fatal = getattr(error, "severity_en", None) in ("FATAL", "PANIC")
    if state == "25006":  # after a failover, a new connection may find the new primary
        return Unreachable("PostgreSQL: the database is read-only")
    if state and not state.startswith(_GONE) and not fatal:
        return StoreError(f"PostgreSQL: {_CAUSES.get(state, name)} (SQLSTATE {state})")
    cause = _CAUSES.get(state, "the connection was lost")
    return (CommitUnknown if writes else Unreachable)(f"PostgreSQL: {cause} ({name})")
