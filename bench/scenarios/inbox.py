"""What a post costs beside a running turn, and what looking for posts costs an idle worker."""

import time
from statistics import median

import anyio

from actors import Message, Supervisor, Turn
from actors._engine.records import Records
from actors._features.inbox.dispatcher import Dispatcher
from actors._history.log.posts import MOST_POSTS
from bench.contenders import Contender
from bench.engine import OWNER, open_engine
from bench.work import Figures, question

FEW = 10
_POLLS_IN_A_ROUND = 10


async def posting(contender: Contender, seconds: float) -> Figures:
    """Posts go to an idle conversation and a held one by turns, so that noise falls on both."""
    async with contender.place() as place, open_engine(place) as engine:
        chats, end = engine.supervisor, time.perf_counter() + seconds
        alone, beside = await chats.create(OWNER), await chats.create(OWNER)
        times: dict[str, list[float]] = {alone: [], beside: []}
        async with chats.turn(OWNER, beside):
            for number in range(MOST_POSTS):
                for id in (alone, beside) if number % 2 else (beside, alone):
                    began = time.perf_counter()
                    await chats.post(OWNER, id, Message.user(question()), key=str(number))
                    times[id].append(1000 * (time.perf_counter() - began))
                if time.perf_counter() > end:
                    break
        lost = [abs(len(times[id]) - len(await chats.inbox(OWNER, id))) for id in times]
    return _compared(times[alone], times[beside]) | {"faults": sum(lost)}


async def polling(contender: Contender, many: int, seconds: float) -> Figures:
    """Two stores, in which every conversation has had a post and has received it."""
    async with (
        contender.place() as small_place,
        contender.place() as large_place,
        open_engine(small_place) as small,
        open_engine(large_place) as large,
    ):
        await _fill(small.supervisor, min(FEW, many))
        await _fill(large.supervisor, many)
        pollers = _dispatcher(small.supervisor), _dispatcher(large.supervisor)
        times: tuple[list[float], list[float]] = [], []
        found, end = 0, time.perf_counter() + seconds
        while not times[0] or time.perf_counter() < end:
            for poller, taken in zip(pollers, times, strict=True):
                began = time.perf_counter()
                for _ in range(_POLLS_IN_A_ROUND):
                    found += len(await poller._take())
                taken.append(1000 * (time.perf_counter() - began) / _POLLS_IN_A_ROUND)
    return _compared(*times) | {"faults": found}


def _compared(first: list[float], second: list[float]) -> Figures:
    one, two = median(first), median(second)
    return {"first, p50 ms": one, "second, p50 ms": two, "second / first": two / one}


async def _fill(chats: Supervisor, count: int) -> None:
    async def create(share: int) -> None:
        for _ in range(share):
            id = await chats.create(OWNER)
            await chats.post(OWNER, id, Message.user(question()), key="key")
            await chats.run(OWNER, id, Turn.receive)

    async with anyio.create_task_group() as tasks:
        for first in range(200):
            tasks.start_soon(create, len(range(first, count, 200)))


def _dispatcher(chats: Supervisor) -> Dispatcher:
    """One that is not running, so that its polls can be timed. No public call makes one poll."""
    engine = chats._lifespan.engine()
    records = Records(engine.views.worker)
    return Dispatcher(records, engine.roster, engine.replies.handle)
