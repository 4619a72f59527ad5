"""Pools of connections to PostgreSQL, and the translation of their errors.

A connection is made on demand, and dropped as soon as its state is in doubt.
"""

import asyncio
import re
import ssl
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

import anyio
import asyncpg

from actors._errors import CommitUnknown, EncryptionKeyMissing, StoreError
from actors._retry import Attempts
from actors.stores._postgres.address import Address
from actors.stores._protocol import Unreachable

T = TypeVar("T")

_TIMEOUT_SECONDS = 10
_ATTEMPTS = 50
# These errors are retried: a serialization failure, where the default isolation level is stricter,
# and a deadlock between deletes.
_COLLISIONS = {"40001", "40P01"}
_GONE = ("08", "57P")
_CAUSES = {
    "28000": "the server refused the user or password, or requires TLS (see pg_hba.conf, sslmode)",
    "28P01": "the server refused the user or password",
    "2BP01": "a view or another object of yours depends on a column that must change",
    "3D000": "the database does not exist",
    "3F000": "there is no schema to create the tables in",
    "42501": "permission was denied",
    "42P07": "a table named actors_... exists, and is not a conversation-actors table",
    "42703": "a table named actors_... exists, and is not a conversation-actors table",
    "53100": "the server's disk is full",
    "53300": "the server has too many connections",
    "55P03": "another transaction keeps the tables locked",
    "57P03": "the server is starting or stopping",
}
_CAUSES_ON_CONNECTING = _CAUSES | {
    "08P01": "the server or its pooler refused the database, the user or a parameter in the URL",
    "22023": "the server refused the value of a parameter in the URL",
    "42501": "permission to connect to the database was denied",
    "42704": "the URL has a parameter that neither asyncpg nor the server knows",
}


class Connection:
    def __init__(self, db: Any) -> None:
        self.db = db
        self._statements: dict[str, Any] = {}

    async def fetch(self, sql: str, values: tuple[object, ...]) -> list[Any]:
        """One round trip, once this connection has learnt the statement's types.

        The statement has no name, so asyncpg sends its text along each time. Nothing is left on the
        server, because behind PgBouncer each transaction may get a different session.
        """
        if sql not in self._statements:
            # asyncpg turns JIT off while it looks types up, and then on again. Outside a
            # transaction, PgBouncer would send those to different sessions, and leave one changed.
            async with self.db.transaction():
                self._statements[sql] = await self.db.prepare(sql)
        rows: list[Any] = await self._statements[sql].fetch(*values)
        return rows


class Connections:
    """A pool that makes its callers wait once `size` connections are in use.

    `family` is every pool to the same server. Once one connection is lost, none is trusted.
    """

    def __init__(self, address: Address, size: int, family: list["Connections"]) -> None:
        self._address, self._family = address, family
        self._idle: list[Connection] = []
        self._room = anyio.Semaphore(size, fast_acquire=True)
        family.append(self)

    async def fetch(self, sql: str, *values: object, writes: bool = False) -> list[Any]:
        return await self.run(lambda connection: connection.fetch(sql, values), writes=writes)

    async def run(
        self,
        work: Callable[[Connection], Awaitable[T]],
        *,
        writes: bool,
        seconds: float | None = None,
    ) -> T:
        """Run `work`. `seconds` covers the wait for a connection, connecting, and the work."""
        connection, seconds = None, seconds or _TIMEOUT_SECONDS
        try:
            async with asyncio.timeout(seconds), self._room:
                async for _ in Attempts(_ATTEMPTS):
                    connection = await self._take()
                    try:
                        result = await work(connection)
                    except BaseException as error:
                        if isinstance(error, StoreError) or not isinstance(error, Exception):
                            connection.db.terminate()
                            raise
                        self._idle.append(connection)
                        failure = _explain(error, writes)
                        if _state(error) not in _COLLISIONS:
                            break
                    else:
                        self._idle.append(connection)
                        return result
        except TimeoutError:
            kind = CommitUnknown if writes and connection else Unreachable
            failure = kind(f"PostgreSQL: the server did not answer within {seconds} seconds")
        if isinstance(failure, Unreachable | CommitUnknown):
            for pool in self._family:
                await pool.close(politely=False)
        # Raise outside the `except` block, so that the server's text, which can quote a row, is not
        # chained.
        raise failure

    async def close(self, *, politely: bool = True) -> None:
        idle, self._idle = self._idle, []
        for connection in idle:
            if politely:
                with anyio.move_on_after(0.2), suppress(Exception):
                    await connection.db.close()
            connection.db.terminate()

    async def _take(self) -> Connection:
        while self._idle:
            if not (connection := self._idle.pop()).db.is_closed():
                return connection
        url, timeout = self._address.url, self._address.connect_timeout
        try:
            return Connection(await asyncpg.connect(url, statement_cache_size=0, timeout=timeout))
        except Exception as error:
            cause = _why_it_would_not_connect(error)
        raise Unreachable(f"cannot connect to PostgreSQL: {cause}")


def _why_it_would_not_connect(error: Exception) -> str:
    name = type(error).__name__
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"TLS failed, since the certificate is not trusted: {error.verify_message}"
    if isinstance(error, ssl.SSLError) and re.search("PEM lib|KEY_VALUES_MISMATCH", str(error)):
        return (
            "sslcert must be the client's certificate, with its key in sslkey (and sslpassword); "
            "if it is the server's root certificate, as in Prisma's URLs, write sslrootcert instead"
        )
    if isinstance(error, ssl.SSLError):
        return f"TLS failed ({error.reason or name})"
    if "rejected SSL" in str(error):
        return "the URL requires TLS, and the server does not offer it"
    if "root certificate" in str(error):
        return "TLS needs a root certificate to verify the server: give sslrootcert in the URL"
    if isinstance(error, FileNotFoundError | PermissionError):
        return f"a TLS file or a socket that the URL names cannot be opened ({name})"
    if isinstance(error, ValueError):
        return "the URL is not valid; percent-encode any special character in the password"
    if isinstance(error, asyncpg.exceptions.TargetServerAttributeNotMatched):
        return "no server is of the kind that target_session_attrs in the URL asks for"
    if state := _state(error):
        return f"{_CAUSES_ON_CONNECTING.get(state, name)} (SQLSTATE {state})"
    return f"the server is unreachable ({name})"


def _state(error: Exception) -> str:
    return getattr(error, "sqlstate", None) or ""


def _explain(error: Exception, writes: bool) -> StoreError:
    state, name = _state(error), type(error).__name__
    fatal = getattr(error, "severity_en", None) in ("FATAL", "PANIC")
    if state == "AC001":  # from actors_note_key
        return EncryptionKeyMissing()
    if state == "25006":  # after a failover, a new connection may find the new primary
        return Unreachable("PostgreSQL: the database is read-only")
    if state and not state.startswith(_GONE) and not fatal:
        return StoreError(f"PostgreSQL: {_CAUSES.get(state, name)} (SQLSTATE {state})")
    cause = _CAUSES.get(state, "the connection was lost")
    return (CommitUnknown if writes else Unreachable)(f"PostgreSQL: {cause} ({name})")
