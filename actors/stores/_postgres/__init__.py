"""The PostgreSQL store. Its driver is imported only when one is made."""

import re
from contextlib import AbstractAsyncContextManager

from actors._durations import Duration, nanoseconds
from actors._extras import needs_extra
from actors.stores._durable.backend import open_backend
from actors.stores._durable.cipher import Cipher, Keys
from actors.stores._protocol import Backend, Store

_SCHEME = re.compile(r"postgres(ql)?(\+\w+)?://")  # SQLAlchemy's URLs name a driver


class PostgresStore(Store):
    """Keeps conversations in a PostgreSQL database, which any number of machines may share.

    `dsn` is a `postgresql://` URL. `lease` and `encryption_keys` are as for `SQLiteStore`.
    It needs asyncio or uvloop, and opens at most five connections.

    Raises `ValueError` for a bad argument and `ImportError` without the `postgres` extra. It
    connects, and creates its tables if need be, when a supervisor is entered.
    """

    _durable = True

    def __init__(
        self, dsn: str, *, lease: Duration = 15, encryption_keys: Keys | None = None
    ) -> None:
        with needs_extra("postgres"):
            from actors.stores._postgres.database import Postgres
        if not isinstance(dsn, str) or not _SCHEME.match(dsn.strip()):
            raise ValueError("dsn must be a URL such as postgresql://user@host/database")
        self._database = Postgres
        self._dsn = _SCHEME.sub("postgresql://", dsn.strip(), count=1)
        self._lease = nanoseconds("lease", lease)
        self._cipher = Cipher(encryption_keys)

    def _open(self) -> AbstractAsyncContextManager[Backend]:
        return open_backend(self._database(self._dsn), self._cipher, self._lease)
