"""How long a lane expects its backlog to take.

This tests the private module `actors.stores._durable.lane`.
"""

import asyncio

import anyio

from actors._runtime import current_runtime
from actors.stores._durable.lane import Lane
from actors.stores._durable.queue import Call as Queued


async def test_one_quick_call_does_not_make_the_backlog_estimate_too_low():
    async def execute(items):
        seconds.append(0.001)
        return items

    seconds = []
    lane = Lane(current_runtime()._replace(now=lambda: sum(seconds)), execute, None, least=256)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(lane.run)
        await lane.submit("alone")
        tasks.cancel_scope.cancel()
        for _ in range(256):
            lane._queue.finishing.add("ann", Queued("burst", 1, asyncio.Future(), 0))
        assert lane.backlog("ann", sum(seconds)) > 0.005
