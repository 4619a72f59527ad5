"""Scenarios in which PostgreSQL is 30 ms away from some of the workers."""

import time
from contextlib import AsyncExitStack
from statistics import median

import anyio

from bench.contenders import Contender
from bench.proxy import Proxy
from bench.work import Chats, FakeModel, Figures, create_many, faults, question

ROUND_TRIP = 0.03


async def handover(contender: Contender, count: int) -> Figures:
    """How long a far worker's turn takes, when a near one made the turn before."""
    async with (
        contender.place() as place,
        Proxy(ROUND_TRIP).before(place) as far_place,
        contender.connect(place) as near,
        contender.connect(far_place) as far,
    ):
        [id] = await create_many(near, 1)
        seconds = []
        for _ in range(count):
            await near.turn(id, question(), FakeModel())
            began = time.perf_counter()
            await far.turn(id, question(), FakeModel())
            seconds.append(time.perf_counter() - began)
        return {
            "ms a turn": 1000 * median(seconds),
            "in round trips": median(seconds) / ROUND_TRIP,
            "faults": await faults(near, {id: 2 * count}),
        }


async def contention(
    contender: Contender, near: int, far: int, latency: float, seconds: float
) -> Figures:
    """Every worker wants the one conversation all the time."""
    model, turns, late = FakeModel(latency), [0] * (near + far), 0

    async def converse(index: int, chats: Chats) -> None:
        nonlocal late
        while time.perf_counter() < closes:
            await chats.turn(id, question(), model)
            if time.perf_counter() < closes:
                turns[index] += 1
            else:
                late, model.latency = late + 1, 0  # the line drains at once, and is not counted

    async with contender.place() as place, AsyncExitStack() as stack:
        far_place = await stack.enter_async_context(Proxy(ROUND_TRIP).before(place))
        places = [place] * near + [far_place] * far
        workers = [await stack.enter_async_context(contender.connect(one)) for one in places]
        [id] = await create_many(workers[0], 1)
        closes = time.perf_counter() + seconds
        async with anyio.create_task_group() as tasks:
            for index, chats in enumerate(workers):
                tasks.start_soon(converse, index, chats)
        figures: Figures = {"turns": sum(turns), "fewest, far": min(turns[near:])}
        if near:
            figures["most, near"] = max(turns[:near])
        return figures | {"faults": await faults(workers[0], {id: sum(turns) + late})}
