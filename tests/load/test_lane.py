"""How large a lane's batches are, and how long it expects its backlog to take.

This tests the private module `actors.stores._durable.lane`.
"""

import asyncio
from itertools import cycle, repeat

import anyio

from actors._runtime import current_runtime
from actors.stores._durable.batch_size import BatchSize
from actors.stores._durable.lane import Lane
from actors.stores._durable.queue import Call as Queued
from actors.stores._postgres.database import Postgres


def lane_timed_by(elapsed, execute, size):
    """A lane whose clock is the sum of the list `elapsed`."""
    return Lane(current_runtime()._replace(now=lambda: sum(elapsed)), execute, None, size)


async def test_one_quick_call_does_not_make_the_backlog_estimate_too_low():
    async def execute(items):
        seconds.append(0.001)
        return items

    seconds = []
    lane = lane_timed_by(seconds, execute, BatchSize(least=256))
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(lane.run)
        await lane.submit("alone")
        tasks.cancel_scope.cancel()
        for _ in range(256):
            lane._queue.finishing.add("ann", Queued("burst", 1, asyncio.Future(), 0))
        assert lane.backlog("ann", sum(seconds)) > 0.005


async def sizes_of_batches(durations):
    """The sizes in which PostgreSQL is sent a burst of steps, if its batches take this long."""

    async def execute(items):
        sizes.append(len(items))
        elapsed.append(next(durations))

    sizes, elapsed = [], []
    lane = lane_timed_by(elapsed, execute, Postgres.steps_in_a_batch)
    async with anyio.create_task_group() as tasks:
        async with anyio.create_task_group() as callers:
            for step in range(1000):
                callers.start_soon(lane.submit, step)
            await anyio.wait_all_tasks_blocked()
            tasks.start_soon(lane.run)
        lane.close()
    return sizes


async def test_batches_for_a_server_close_by_stay_small_after_a_pause_in_the_worker():
    assert max(await sizes_of_batches(cycle([0.001, 0.3, 0.3]))) <= 20


async def test_batches_for_a_distant_server_grow():
    assert len(await sizes_of_batches(repeat(0.03))) < 10


async def test_one_pause_in_the_worker_does_not_make_the_backlog_estimate_too_high():
    async def execute(items):
        elapsed.extend(items)

    elapsed = []
    lane = lane_timed_by(elapsed, execute, Postgres.steps_in_a_batch)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(lane.run)
        for seconds in [0.001] * 20 + [0.3]:
            await lane.submit(seconds)
        tasks.cancel_scope.cancel()
        for owner in range(150):
            lane._queue.starting.add(owner, Queued("claim", 1, asyncio.Future(), 0))
        assert 0.01 < lane.backlog(None, sum(elapsed)) < 0.1
