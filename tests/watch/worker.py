"""`python -m tests.watch.worker LOCATION ID JOB` does the job, and is killed at once."""

import os
import signal
import sys

import anyio

from tests.support import U, roomy, store_at


async def main(location, cid, job):
    async with roomy(store_at(location, lease=1)) as chats:
        if job == "commit":
            await chats.add("ann", cid, U("last words"))
        else:
            await chats.start("ann", cid, lambda turn: anyio.sleep_forever())
        os.kill(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    anyio.run(main, *sys.argv[1:])
