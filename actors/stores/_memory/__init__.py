"""The memory store."""

from contextlib import AbstractAsyncContextManager, nullcontext

from actors.stores._memory.backend import Memory
from actors.stores._protocol import Backend, Store


class MemoryStore(Store):
    """Keeps conversations for as long as this object lives. The default store.

    Supervisors on one event loop may share it. Separate worker processes cannot.
    """

    _durable = False

    def __init__(self) -> None:
        self._backend = Memory()

    def _open(self) -> AbstractAsyncContextManager[Backend]:
        return nullcontext(self._backend)
