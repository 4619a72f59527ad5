"""Worker processes answer posts and timers, while one after another is killed.

`ACTORS_TEST_POSTS=5000` runs it at full size. A conversation gets 25 posts, 5 of them repeats.
"""

import asyncio
import os
import random
import subprocess
import sys
from collections import Counter

import anyio
import pytest

from tests.inbox.support import posted
from tests.inbox.worker import KEY
from tests.support import roomy, store_at, texts
from tests.support.examples import ROOT

pytestmark = pytest.mark.thorough

POSTS = int(os.environ.get("ACTORS_TEST_POSTS", "200"))
DISTINCT, REPEATS = 20, 5
IS_SMALL = POSTS < 1000
LEASE, SECONDS_BETWEEN_KILLS, LONGEST_PAUSE = (1, 1, 0.15) if IS_SMALL else (2, 3, 2.5)


class Fleet:
    """Sends each post to any worker, and again to another if that one dies, as a webhook does."""

    def __init__(self, location, tasks):
        self.location, self.tasks = location, tasks
        self.started, self.ready = [], []
        self.waiting = {}  # by process and conversation
        self.counts = Counter()

    async def start(self):
        command = [sys.executable, "-m", "tests.inbox.worker", self.location, str(LEASE)]
        pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}
        process = await asyncio.create_subprocess_exec(*command, cwd=ROOT, **pipes)
        self.started.append(process)
        assert await process.stdout.readline() == b"ready\n"
        self.ready.append(process)
        self.tasks.start_soon(self.listen, process)

    async def listen(self, process):
        async for line in process.stdout:
            id, _, result = line.decode().split()
            self.waiting.pop((process, id)).set_result(result)
        assert process not in self.ready, "a worker died by itself"
        for key in [key for key in self.waiting if key[0] is process]:
            self.waiting.pop(key).set_result("unknown")

    async def post(self, id, text):
        results = []
        while not results or results[-1] == "unknown":
            process = random.choice(self.ready)
            result = self.waiting[process, id] = asyncio.get_running_loop().create_future()
            process.stdin.write(f"{id} {text}\n".encode())
            results.append(await asyncio.shield(result))
        self.counts.update(results)
        return results

    async def keep_killing(self):
        while True:
            await anyio.sleep(SECONDS_BETWEEN_KILLS / 2)
            self.ready.pop(random.randrange(4)).kill()
            self.counts["kills"] += 1
            with anyio.CancelScope(shield=True):
                await asyncio.gather(self.start(), anyio.sleep(SECONDS_BETWEEN_KILLS / 2))

    async def close(self):
        self.ready.clear()
        for process in self.started:
            if process.returncode is None:
                process.kill()
            process.stdin.close()
            await process.wait()


async def converse(fleet, id):
    repeat_after = random.sample(range(DISTINCT), REPEATS)
    for number in range(DISTINCT):
        await anyio.sleep(random.choice([0, random.uniform(0, 2 * LONGEST_PAUSE)]))
        assert (await fleet.post(id, number))[0] != "False"
        if number in repeat_after:
            assert (await fleet.post(id, random.randint(0, number)))[-1] == "False"


async def test_killed_workers_lose_no_post_repeat_none_and_leave_none_unanswered(location, sql):
    store = store_at(location, encryption_keys=[KEY])
    async with roomy(store) as chats, anyio.create_task_group() as tasks:
        ids = [await chats.create("ann") for _ in range(POSTS // (DISTINCT + REPEATS))]
        fleet = Fleet(location, tasks)
        try:
            with anyio.fail_after(60 + POSTS / 20):
                await asyncio.gather(*(fleet.start() for _ in range(4)))
                async with anyio.create_task_group() as killer:
                    killer.start_soon(fleet.keep_killing)
                    await asyncio.gather(*(converse(fleet, id) for id in ids))
                    killer.cancel_scope.cancel()
                while sql("SELECT count(*) FROM {}records WHERE due_at IS NOT NULL") != "0":
                    await anyio.sleep(0.2)
        finally:
            with anyio.CancelScope(shield=True):
                await fleet.close()

        for id in ids:
            history = texts(await chats.get("ann", id))
            assert [text for text in history if text != "answer"] == [*map(str, range(DISTINCT))]
            assert history[-1] == "answer"
            fleet.counts["answers"] += history.count("answer")
    assert sql("SELECT count(*) FROM {}records WHERE kind = 'post'") == "0"
    assert fleet.counts["kills"]
    print(dict(fleet.counts))


async def test_each_timer_is_answered_once_while_workers_are_killed(location, sql):
    keys, store = [*map(str, range(20))], store_at(location, encryption_keys=[KEY])
    async with roomy(store) as chats, anyio.create_task_group() as tasks:
        ids, fleet = [await chats.create("ann") for _ in range(10)], Fleet(location, tasks)
        try:
            with anyio.fail_after(120):
                await asyncio.gather(*(fleet.start() for _ in range(4)))
                async with anyio.create_task_group() as killer:
                    killer.start_soon(fleet.keep_killing)
                    for number, key in enumerate(keys):  # some of them after each kill
                        while fleet.counts["kills"] < number // 5:
                            await anyio.sleep(0.02)
                        for id in ids:
                            await chats.wake("ann", id, random.uniform(0, 2), key=key)
                    killer.cancel_scope.cancel()
                while sql("SELECT count(*) FROM {}records WHERE due_at IS NOT NULL") != "0":
                    await anyio.sleep(0.2)
        finally:
            with anyio.CancelScope(shield=True):
                await fleet.close()

        for id in ids:
            woken = [key for each in await chats.get("ann", id) for key in each.metadata["woken"]]
            assert sorted(woken) == sorted(keys)


DIES_UNTIL_GIVEN_UP = """
import os, sys, anyio
from tests.support import roomy, store_at

async def main(location, id):
    settings = {"on_post": lambda turn: os._exit(7), "post_delay": 0, "post_retries": [0, 0]}
    async with roomy(store_at(location, lease=1), **settings) as chats:
        while await chats.inbox("ann", id):
            await anyio.sleep(0.05)

anyio.run(main, *sys.argv[1:])
"""


async def test_a_handler_that_always_kills_its_worker_is_given_up_and_its_post_marked(location):
    async with roomy(store_at(location)) as chats:
        cid = await posted(chats, "poison")
    command = [sys.executable, "-c", DIES_UNTIL_GIVEN_UP, location, cid]
    ends = [subprocess.run(command, cwd=ROOT, timeout=60).returncode for _ in range(4)]
    assert ends == [7, 7, 7, 0]
    async with roomy(store_at(location)) as chats:
        assert [each.metadata for each in await chats.get("ann", cid)] == [{"unanswered": True}]
