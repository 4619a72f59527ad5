"""Scenarios about size: one very old conversation, and very many idle ones."""

import asyncio
import gc
import time
from contextlib import AbstractAsyncContextManager
from statistics import median

import anyio
import psutil
from anyio.lowlevel import checkpoint

from actors import Message
from actors.testing import ManualClock
from bench.contenders import Contender, bytes_stored
from bench.engine import open_engine
from bench.work import (
    ANSWER,
    QUESTION,
    Chats,
    FakeModel,
    Figures,
    answer,
    create_many,
    faults,
    question,
)

_SAMPLES = 60


async def ageing(contender: Contender, ages: list[int]) -> Figures:
    """A turn's time as one conversation grows, with nothing discarded.

    Each is timed in alternation with one that is ten turns old, so that drift cancels out.
    """

    async def timed(id: str) -> float:
        began = time.perf_counter()
        await chats.turn(id, question(), FakeModel())
        turns[id] += 1
        return 1000 * (time.perf_counter() - began)

    figures: Figures = {}
    async with contender.place() as place:
        opening: AbstractAsyncContextManager[Chats] = (
            contender.connect(place)
            if contender.is_peer
            else open_engine(place, keep_transcript=True)
        )
        async with opening as chats:
            turns = await create_many(chats, 1)
            [old] = turns
            for age in ages:
                while turns[old] + 10 < age:  # it was created with ten
                    await timed(old)
                young = await create_many(chats, _SAMPLES // 10)
                turns |= young
                pairs = [(await timed(id), await timed(old)) for id in young for _ in range(10)]
                at_ten, at_age = map(median, zip(*pairs, strict=True))
                figures |= {"ms at 10": at_ten, f"x at {age:,}": at_age / at_ten}
            figures["faults"] = await faults(chats, turns)
        if place:
            text = sum(count + 10 for count in turns.values()) * (QUESTION + ANSWER)
            figures["disk / text"] = await bytes_stored(place) / text
    return figures


def idle(count: int) -> Figures:
    """Run it in a process of its own. Each conversation has its own owner and one turn."""
    return anyio.run(_idle, count)


async def _idle(count: int) -> Figures:
    clock = ManualClock()
    async with open_engine("", clock=clock) as engine:
        chats = engine.supervisor
        await anyio.wait_all_tasks_blocked()
        tasks_before, before = len(asyncio.all_tasks()), psutil.Process().memory_info().rss
        for n in range(count):
            owner = f"owner-{n:09}"
            id = await chats.create(owner)
            await chats.add(owner, id, Message.user(question()), Message.assistant(answer(n)))
            # Times must differ, or conversations would share the objects that hold them.
            clock.advance(5 if n % 200 == 0 or n == count - 1 else 1e-6)
        while chats.stats().live_actors:
            await checkpoint()
        await anyio.wait_all_tasks_blocked()
        gc.collect()
        grown = psutil.Process().memory_info().rss - before
        tasks = len(asyncio.all_tasks()) - tasks_before

        longest = 0.0
        last = time.perf_counter()
        clock.advance(86_400)
        for _ in range(count):  # the sweep removes at least one for each turn of the loop
            await checkpoint()
            longest, last = max(longest, time.perf_counter() - last), time.perf_counter()
        return {
            "bytes each beyond text": grown / count - QUESTION - ANSWER,
            "tasks": tasks,
            "longest stall ms": 1000 * longest,
            "faults": await chats.purge_expired(),
        }
