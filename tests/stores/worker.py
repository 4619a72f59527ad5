"""A worker process for test_processes.py: `python -m tests.stores.worker JOB LOCATION LEASE ...`"""

import os
import sys

import anyio

from actors import ActorsError, CapacityReached
from tests.support import A, U, roomy, store_at


def say(*words):
    print(*words, flush=True)


async def hear():
    await anyio.to_thread.run_sync(sys.stdin.readline)


async def count(chats, cid, last):
    """Add numbered turns until there are `last`, with several waiting so that it is never idle."""

    async def loop():
        while True:
            async with chats.turn("ann", cid) as turn:
                number = len(turn.messages) // 2
                if number >= int(last):
                    return
                turn.add(U(str(number)), A(f"{number} {os.getpid()}"))
            say(number)

    async with anyio.create_task_group() as tasks:
        for _ in range(3):
            tasks.start_soon(loop)


async def hold(chats, cid, text):
    try:
        async with chats.turn("ann", cid) as turn:
            turn.add(U(text))
            say("holding")
            await hear()
        say("committed")
    except ActorsError as error:
        say(error)


async def create(chats):
    async def one():
        try:
            say(await chats.create("ann"))
        except CapacityReached:
            say("full")

    async with anyio.create_task_group() as tasks:
        for _ in range(20):
            tasks.start_soon(one)


async def main(job, location, lease, *arguments):
    say("loaded")
    await hear()
    async with roomy(store_at(location, lease=float(lease)), max_conversations=25) as chats:
        say("open")
        await hear()
        await globals()[job](chats, *arguments)


if __name__ == "__main__":
    anyio.run(main, *sys.argv[1:])
