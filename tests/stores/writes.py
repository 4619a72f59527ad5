"""Every kind of acknowledged write. `python -m tests.stores.writes FILE` prints each one's name."""

import os
import sys

import anyio

from actors.testing import ManualClock
from tests.support import A, U, roomy, store_at

NEED_NO_FLUSH = {"open", "claim"}

# PostgreSQL's background flush would otherwise come five times a second, and hide a missing one.
RELUCTANT_TO_FLUSH = """
    ALTER SYSTEM SET synchronous_commit = off;
    ALTER SYSTEM SET wal_writer_delay = '10s';
    ALTER SYSTEM SET wal_writer_flush_after = '1GB';
    SELECT pg_reload_conf();
"""


async def each_write(location):
    """Yields the name of each call as soon as it has returned."""
    # The clock stands still, so no sweep comes to flush on a call's behalf.
    async with roomy(store_at(location), clock=ManualClock(), keep_transcript=True) as chats:
        await chats.purge_expired()
        yield "open"
        cid = await chats.create("ann")
        yield "create"
        await chats.get_or_create("ann", "home")
        yield "get_or_create"
        await chats.post("ann", cid, U("posted"))
        yield "post"
        async with chats.turn("ann", cid) as turn:
            yield "claim"
            turn.add(U("question"))
            await turn.save()
            yield "save"
            turn.add(A("answer"))
        yield "turn"
        await chats.add("ann", cid, U("more"))
        yield "add"
        await chats.update_metadata("ann", cid, {"title": "kept"})
        yield "update_metadata"
        await chats.restore("ann", {"messages": [{"message": U("old")}]})
        yield "restore"
        await chats.clear("ann", cid)
        yield "clear"
        await chats.delete("ann", cid)
        yield "delete"
        await chats.delete_all("ann")
        yield "delete_all"


async def main(location):
    async for name in each_write(location):
        os.write(1, f"returned:{name}\n".encode())


if __name__ == "__main__":
    anyio.run(main, sys.argv[1])
