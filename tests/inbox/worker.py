"""A worker process that takes posts, as a web server would, and answers inboxes.

Each line of its input is a conversation's id and a text, which is also the post's key. It echoes
the line once `post` has returned, with the result.
"""

import asyncio
import random
import sys

from actors import Message, StoreError
from tests.support import roomy, store_at

KEY = bytes(range(32))


async def answer(turn):
    """Takes every path by which a post can reach the history, and lingers so as to die on it."""
    if random.random() < 0.5:
        await turn.save()
    await asyncio.sleep(random.uniform(0, 0.1))
    if await turn.receive() and random.random() < 0.5:
        await turn.save()
    await asyncio.sleep(random.uniform(0, 0.1))
    turn.add(Message.assistant("answer", metadata={"woken": list(turn.woken)}))


async def stream(turn):
    await answer(turn)
    yield {"done": True}


async def main(location, lease):
    async def post(id, text):
        while True:
            try:
                is_new = await chats.post("ann", id, Message.user(text), key=text)
            except StoreError:
                continue
            print(id, text, is_new, flush=True)
            return

    lines, loop = asyncio.StreamReader(), asyncio.get_running_loop()
    await loop.connect_read_pipe(lambda: asyncio.StreamReaderProtocol(lines), sys.stdin)
    store = store_at(location, lease=float(lease), encryption_keys=[KEY])
    chats = roomy(store, on_post=lambda turn: random.choice([answer, stream])(turn), post_delay=0.1)
    async with chats, asyncio.TaskGroup() as tasks:
        print("ready", flush=True)
        async for line in lines:
            tasks.create_task(post(*line.decode().split()))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
