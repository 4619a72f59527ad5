"""Many replies streaming at once, with some of them followed from another process."""

import asyncio
import time
from collections.abc import AsyncIterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from statistics import quantiles
from typing import Any

import anyio

from actors import Message, Supervisor, Turn
from bench.contenders import Contender
from bench.engine import OWNER, open_engine
from bench.work import Figures, create_many, question

CHUNKS_A_SECOND = 20
_WARM_SECONDS = 1


async def streaming(contender: Contender, count: int, followed: int, seconds: float) -> Figures:
    """Each chunk is the time at which it was yielded, so that a follower can measure its lag."""
    chunks, streams_may_begin, finished = 0, anyio.Event(), anyio.Event()

    async def answer(turn: Turn) -> AsyncIterator[str]:
        nonlocal chunks
        turn.add(Message.user(question()))
        await turn.save()
        await streams_may_begin.wait()
        due = time.time() + offsets.pop()
        while not finished.is_set():
            await asyncio.sleep(due - time.time())
            chunks, due = chunks + 1, due + 1 / CHUNKS_A_SECOND
            yield f"{time.time():.4f} "

    offsets = [n / count / CHUNKS_A_SECOND for n in range(count)]
    async with contender.place() as place, open_engine(place) as chats:
        ids = list(await create_many(chats, count))
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            await asyncio.wrap_future(pool.submit(_follow, place, [], 0))  # so that it has loaded
            replies = await asyncio.gather(
                *(chats.supervisor.start(OWNER, id, answer) for id in ids)
            )
            streams_may_begin.set()
            await anyio.sleep(0.5)
            opens = time.time() + _WARM_SECONDS
            follower = asyncio.wrap_future(pool.submit(_follow, place, ids[:followed], opens))
            await anyio.sleep(_WARM_SECONDS)

            writes = _count_publications(chats.supervisor)
            before, cpu, began = chunks, time.process_time(), time.perf_counter()
            await anyio.sleep(seconds)
            elapsed = time.perf_counter() - began
            figures = {
                "chunks/s": (chunks - before) / elapsed,
                "% of a core": 100 * (time.process_time() - cpu) / elapsed,
                "transactions/s": len(writes) / elapsed,
                "rows published/s": sum(writes) / elapsed,
            }
            finished.set()
            endings = [await reply.wait() for reply in replies]
            heard, lags, firsts = await follower

    wrong = sum(ending.outcome != "completed" for ending in endings)
    wrong += sum(e.messages[-1].text != text for e, text in zip(endings, heard, strict=False))
    if len(lags) > 1:
        cuts = quantiles(lags, n=100, method="inclusive")
        figures |= {"first event ms": max(firsts), "p50 lag ms": cuts[49], "p99 lag ms": cuts[98]}
    return figures | {"faults": wrong}


def _count_publications(supervisor: Any) -> list[int]:
    """The size of each batch that goes to the database from now on. No public call shows them."""

    async def counted(batch: list[object]) -> object:
        sizes.append(len(batch))
        return await execute(batch)

    lane, sizes = supervisor._lifespan.running.store._lanes.other_edits, list[int]()
    execute, lane.execute = lane.execute, counted
    return sizes


def _follow(place: str, ids: list[str], opens: float) -> tuple[list[str], list[float], list[float]]:
    """The text of each reply, and in milliseconds each event's lag and each first event's wait."""

    async def read(supervisor: Supervisor, id: str) -> str:
        began, pieces = time.time(), list[str]()
        reply = await supervisor.follow(OWNER, id)
        if reply is None:
            return ""
        async for event in reply.events():
            if not pieces:
                firsts.append(1000 * (time.time() - began))
            if float(event.data) >= opens:
                lags.append(1000 * (time.time() - float(event.data)))
            pieces.append(event.data)
        return "".join(pieces)

    async def main() -> list[str]:
        async with open_engine(place) as chats:
            return await asyncio.gather(*(read(chats.supervisor, id) for id in ids))

    lags: list[float] = []
    firsts: list[float] = []
    return anyio.run(main), lags, firsts
