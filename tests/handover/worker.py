"""`python -m tests.handover.worker LOCATION ID` passes it to and fro until it is killed."""

import sys
from contextlib import suppress
from itertools import cycle

import anyio

from actors import ConversationUnavailable
from tests.support import roomy, store_at


async def main(location, cid):
    async with roomy(store_at(location, lease=0.3)) as chats:
        for owner, to in cycle([("guest", "ann"), ("ann", "guest")]):
            with suppress(ConversationUnavailable):
                await chats.transfer(owner, cid, to)
                print("moved", flush=True)


if __name__ == "__main__":
    anyio.run(main, *sys.argv[1:])
