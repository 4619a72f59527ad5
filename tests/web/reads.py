"""Counts what a supervisor reads from its store, whichever call it uses."""

from contextlib import asynccontextmanager

CALLS = "conversations", "exchange", "read_log", "read_records", "skim"


class Reads:
    def __init__(self, store):
        self.forget()
        open_store = store._open

        @asynccontextmanager
        async def open_and_count(*arguments):
            async with open_store(*arguments) as backend:
                yield _Counted(backend, self)

        store._open = open_and_count

    def forget(self):
        self.calls = self.rows = self.bytes = 0


class _Counted:
    def __init__(self, backend, reads):
        self._backend, self._reads = backend, reads

    def __getattr__(self, name):
        async def counted(*arguments):
            found = await call(*arguments)
            self._reads.calls += 1
            self._reads.rows += len(getattr(found, "messages", ()))
            self._reads.bytes += _size(found)
            return found

        call = getattr(self._backend, name)
        return counted if name in CALLS else call


def _size(value):
    """Of the text and the bytes in it, however deep."""
    if isinstance(value, str | bytes):
        return len(value)
    if isinstance(value, tuple | list):
        return sum(map(_size, value))
    inside = getattr(value, "__slots__", None) or getattr(value, "__dict__", ())
    return sum(_size(getattr(value, name, None)) for name in inside)
