"""Where conversations are kept. Pass one as a supervisor's `store=`."""

from actors.stores._memory import MemoryStore

__all__ = ["MemoryStore"]
