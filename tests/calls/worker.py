"""A worker process that approves a call, runs its tool, says so, and hangs before the result."""

import asyncio
import sys

from actors import Decision
from tests.support import roomy, store_at


async def main(location, id):
    chats, decisions = roomy(store_at(location, lease=1)), {"a": Decision.approve()}
    async with chats, chats.turn("ann", id, decisions=decisions) as turn:
        print("ran", *[call.name for call in turn.open_calls], flush=True)
        await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
