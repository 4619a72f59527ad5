"""Shrinks the library's size limits, so that a small run takes the paths meant for large data."""

from contextlib import ExitStack, contextmanager
from unittest.mock import patch

_WHERE_USED = {
    "LARGE_BYTES": (
        "stores._durable.backend",
        "stores._sqlite.tables.catalog",
        "stores._durable.database",
    ),
    "SLICE_CONVERSATIONS": (
        "_features.erasure.deletion",
        "stores._memory.backend",
        "stores._sqlite.tables.erasure",
    ),
    "MOST_MESSAGES": ("_features.summaries.folding",),
    "_LOOK_EVERY_SECONDS": ("stores._durable.keyring",),
}


@contextmanager
def shrunk(limits):
    with ExitStack() as stack:
        for name, value in limits.items():
            for module in _WHERE_USED[name]:
                stack.enter_context(patch(f"actors.{module}.{name}", value))
        yield
