"""What a post and an idle worker's poll cost, how late timers are, and how a backlog drains."""

import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from datetime import UTC, datetime, timedelta
from statistics import median

import anyio
import structlog

from actors import Message, Supervisor, Turn
from actors._engine.records import Records
from actors._features.inbox.dispatcher import Dispatcher
from actors._history.log.posts import MOST_POSTS
from actors._history.log.timers import MOST_TIMERS
from bench.contenders import Contender
from bench.engine import OWNER, open_engine
from bench.work import Figures, question

FEW = 10
_POLLS_IN_A_ROUND = 10
_DAY = 86_400
_TIMER_SECONDS = 0.5
_CLOCKS_DIFFER_MS = 50  # a worker only estimates the time on PostgreSQL
_SILENT = structlog.ReturnLogger()

Preparation = Callable[[Supervisor], Awaitable[str]]  # makes one conversation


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


async def answered(chats: Supervisor) -> str:
    id = await _posted(chats)
    await chats.run(OWNER, id, Turn.receive)
    return id


async def with_timers(chats: Supervisor) -> str:
    due_at = datetime.now(UTC) + timedelta(hours=12)
    timers = [{"key": str(number), "due_at": due_at} for number in range(MOST_TIMERS)]
    return await chats.restore(OWNER, {"messages": [], "timers": timers})


async def polling(contender: Contender, prepare: Preparation, many: int, seconds: float) -> Figures:
    """Two stores of different sizes, in which nothing is due."""
    async with (
        contender.place() as small_place,
        contender.place() as large_place,
        open_engine(small_place) as small,
        open_engine(large_place) as large,
    ):
        await _fill(small.supervisor, prepare, min(FEW, many))
        await _fill(large.supervisor, prepare, many)
        return await _compare_polls(small.supervisor, large.supervisor, seconds)


async def polling_in_an_outage(contender: Contender, many: int, seconds: float) -> Figures:
    """Two stores, in which every conversation has a post that waits for a retry."""
    async with (
        contender.place() as small_place,
        contender.place() as large_place,
        _after_a_failure_each(small_place, min(FEW, many)) as small,
        _after_a_failure_each(large_place, many) as large,
    ):
        return await _compare_polls(small, large, seconds)


async def lateness(contender: Contender, seconds: float) -> Figures:
    """Timers are set one after another. A fault is one that fires early, or more than once."""

    async def note(turn: Turn) -> None:
        late.append(1000 * (time.perf_counter() - due_at[turn.conversation_id]))

    due_at: dict[str, float] = {}
    late: list[float] = []
    async with contender.place() as place, open_engine(place, on_post=note) as engine:
        chats, end = engine.supervisor, time.perf_counter() + 2 * seconds
        while not due_at or time.perf_counter() < end:
            id = await chats.create(OWNER)
            due_at[id] = time.perf_counter() + _TIMER_SECONDS
            await chats.wake(OWNER, id, _TIMER_SECONDS)
            await anyio.sleep(0.01)
        await _until_ended(chats, "committed", len(due_at))
    faults = len(late) - len(due_at) + sum(ms < -_CLOCKS_DIFFER_MS for ms in late)
    return {"late, p50 ms": median(late), "late, most ms": max(late), "faults": faults}


async def draining(contender: Contender, count: int) -> Figures:
    """A worker starts, and finds a post in every inbox. CPU time counts all of its threads."""

    async def answer(turn: Turn) -> None:
        turn.add(Message.assistant(question()))

    async with contender.place() as place, open_engine(place) as filler:
        store = filler.supervisor._settings.store
        ids = await _fill(filler.supervisor, _posted, count)
        began, cpu_began = time.perf_counter(), time.process_time()
        async with Supervisor(
            store=store,
            max_conversations=None,
            lifetime=None,
            window=None,
            on_post=answer,
            post_delay=0,
        ) as chats:
            await _until_ended(chats, "committed", count)
            took, cpu = time.perf_counter() - began, time.process_time() - cpu_began
            faults = sum([len(await chats.peek(OWNER, id)) != 2 for id in ids[:: 1 + count // 500]])
    return {"inboxes/s": count / took, "time / CPU time": took / cpu, "faults": faults}


@asynccontextmanager
async def _after_a_failure_each(place: str, count: int) -> AsyncIterator[Supervisor]:
    async def fail(turn: Turn) -> None:
        raise ConnectionError

    settings = {"on_post": fail, "post_delay": 0, "post_retries": [_DAY / 2], "logger": _SILENT}
    async with open_engine(place, **settings) as engine:
        await _fill(engine.supervisor, _posted, count)
        await _until_ended(engine.supervisor, "rolled_back", count)
        yield engine.supervisor


async def _until_ended(chats: Supervisor, outcome: str, count: int) -> None:
    while chats.stats().turns[outcome] < count or chats.stats().open_turns:
        await anyio.sleep(0.1)


async def _compare_polls(small: Supervisor, large: Supervisor, seconds: float) -> Figures:
    pollers = _dispatcher(small), _dispatcher(large)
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


async def _posted(chats: Supervisor) -> str:
    id = await chats.create(OWNER)
    await chats.post(OWNER, id, Message.user(question()), key="key")
    return id


async def _fill(chats: Supervisor, prepare: Preparation, count: int) -> list[str]:
    async def create(share: int) -> None:
        for _ in range(share):
            ids.append(await prepare(chats))

    ids: list[str] = []
    async with anyio.create_task_group() as tasks:
        for first in range(200):
            tasks.start_soon(create, len(range(first, count, 200)))
    return ids


def _dispatcher(chats: Supervisor) -> Dispatcher:
    """One that is not running, so that its polls can be timed. No public call makes one poll."""
    engine = chats._lifespan.engine()
    records = Records(engine.views.worker)
    return Dispatcher(records, engine.roster, engine.replies.handle)
