"""Where conversations are kept. Pass one as a supervisor's `store=`."""

from actors.stores._memory import MemoryStore
from actors.stores._postgres import PostgresStore
from actors.stores._sqlite import SQLiteStore

__all__ = ["MemoryStore", "PostgresStore", "SQLiteStore"]
