"""The PostgreSQL store. Its driver is imported only when one is made."""

from actors._durations import Duration
from actors._extras import needs_extra
from actors.stores._durable.backend import DurableStore
from actors.stores._durable.cipher import Keys
from actors.stores._durable.database import Database
from actors.stores._postgres.address import address_of


class PostgresStore(DurableStore):
    """Keeps conversations in a PostgreSQL database, which any number of machines may share.

    `dsn` is a `postgresql://` URL. The other arguments are as for `SQLiteStore`.
    It needs asyncio or uvloop, and opens at most five connections.

    Raises `ValueError` for a bad argument and `ImportError` without the `postgres` extra. It
    connects, and creates or migrates its tables if need be, when a supervisor is entered.
    """

    def __init__(
        self,
        dsn: str,
        *,
        lease: Duration = 15,
        encryption_keys: Keys | None = None,
        migrate: bool = True,
    ) -> None:
        with needs_extra("postgres"):
            from actors.stores._postgres.database import Postgres
        self._postgres = Postgres
        self._address = address_of(dsn)
        super().__init__(lease, encryption_keys, migrate)

    def _database(self) -> Database:
        return self._postgres(self._address, self._migrate, self._cipher.headers[0])
