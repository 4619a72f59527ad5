"""Shrinks the library's size limits, so that a small run takes the paths meant for large data."""

from contextlib import ExitStack, contextmanager
from unittest.mock import patch

_WHERE_USED = {
    "BULKY_BYTES": (
        "stores._durable.backend",
        "stores._sqlite.tables.catalog",
        "stores._sqlite.tables.reading",
    ),
    "SLICE_CONVERSATIONS": (
        "_features.erasure.deletion",
        "stores._memory.backend",
        "stores._sqlite.tables.erasure",
    ),
}


@contextmanager
def shrunk(limits):
    with ExitStack() as stack:
        for name, value in limits.items():
            for module in _WHERE_USED[name]:
                stack.enter_context(patch(f"actors.{module}.{name}", value))
        yield
