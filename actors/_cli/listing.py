"""Walks through all of a store's conversations, a batch at a time."""

from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from itertools import islice
from tempfile import TemporaryFile
from typing import NamedTuple

from actors.stores._durable.admin import Admin, Dump

AT_ONCE = 200  # conversations


class Ids(NamedTuple):
    total: int
    batches: Iterator[list[str]]


@asynccontextmanager
async def listed(admin: Admin, owner: bytes | None = None) -> AsyncIterator[Ids]:
    """The ids of the conversations that are there now, in `Admin.list_ids`' order.

    Paging through the store would meet a conversation again whenever a commit moved it. So the
    list is taken at one moment, and kept in a file because it may be long.
    """
    with TemporaryFile() as file:
        total = await admin.list_ids(file, owner)
        file.seek(0)
        ids = (line.decode().strip() for line in file)
        yield Ids(total, iter(lambda: list(islice(ids, AT_ONCE)), []))


async def dumps_of(admin: Admin, ids: Sequence[str]) -> AsyncIterator[list[Dump]]:
    """In batches of a bounded size. One that has been deleted or has expired is left out."""
    while ids:
        found = await admin.dump(ids)
        ids = ids[len(found) :]
        yield [dump for dump in found if dump is not None]
