"""Walks through all of a store's conversations, a batch at a time."""

from collections.abc import AsyncIterator
from itertools import islice
from tempfile import TemporaryFile

from actors._cli.report import Progress
from actors.stores._durable.admin import Admin
from actors.stores._durable.dumps import AT_ONCE


async def ids_in(
    admin: Admin, progress: Progress, owner: bytes | None = None
) -> AsyncIterator[list[str]]:
    """The ids of the conversations that are there now, in `Admin.list_ids`' order.

    Paging through the store would meet a conversation again whenever a commit moved it. So the
    list is taken at one moment, and kept in a file because it may be long.
    """
    with TemporaryFile() as file:
        progress.total = await admin.list_ids(file, owner)
        file.seek(0)
        while ids := [line.decode().strip() for line in islice(file, AT_ONCE)]:
            done = progress.done + len(ids)
            yield ids
            progress.advance(done - progress.done)  # the caller may have counted some itself
