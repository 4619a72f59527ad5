"""A search of an owner's encrypted conversations, against reading their transcripts."""

import random
import time
import tracemalloc
from collections.abc import Awaitable, Callable
from functools import partial
from statistics import median, quantiles
from typing import NamedTuple

import anyio

from actors import Message, MessageWindow, Supervisor
from actors.stores import PostgresStore, SQLiteStore
from bench.contenders import Contender
from bench.engine import Engine
from bench.work import ANSWER, QUESTION, WINDOW, FakeModel, Figures, full_window, question

MESSAGES = 40
_RECENT = 20  # conversations that have one hit each, which is a page
_ROUNDS = 5
_SEARCHER = "searcher"
_LETTERS = "eeettaaooiinnsshhrrdlcumwfgypb"
_ODD_WORDS = ["café", "it\u2019s", "—", "“so”", "\n\n", "🙂"]  # as in a model's English

Work = Callable[[], Awaitable[object]]


class Cost(NamedTuple):
    ms: float
    cpu_ms: float  # of all this process's threads, and so without a PostgreSQL server's


async def searching(contender: Contender, count: int) -> Figures:
    """The times are taken in alternation, so that drift cancels out."""

    async def read_all() -> None:
        for id in ids:
            await chats.transcript(_SEARCHER, id)

    async with contender.place() as place, _open(place) as chats:
        ids = await _fill(chats, count)
        miss, recent = (partial(chats.search, _SEARCHER, word) for word in ("zebra", "quokka"))
        faults = len((await miss()).items) + (len((await recent()).items) != min(count, _RECENT))
        rounds = [[await _cost(w) for w in (read_all, miss, recent)] for _ in range(_ROUNDS)]
        return {
            "no hit ms": median(none.ms for _, none, _ in rounds),
            "no hit CPU ms": median(none.cpu_ms for _, none, _ in rounds),
            "reading / no hit": median(read.ms / none.ms for read, none, _ in rounds),
            "in CPU": median(read.cpu_ms / none.cpu_ms for read, none, _ in rounds),
            "reading / recent hits": median(read.ms / some.ms for read, _, some in rounds),
            "recent, in CPU": median(read.cpu_ms / some.cpu_ms for read, _, some in rounds),
            "peak MB": await _peak_megabytes(miss),
            "longest stall ms": await _longest_stall(miss),
            **await _neighbour(chats, miss),
            "faults": faults,
        }


async def one_huge_message(contender: Contender, size: int) -> Figures:
    """The hit is at its end."""
    async with contender.place() as place, _open(place) as chats:
        text = _prose(_vocabulary(), 1000)
        text *= max(1, size // len(text.encode()))
        await chats.add(_SEARCHER, await chats.create(_SEARCHER), Message.user(text + " quokka"))
        find = partial(chats.search, _SEARCHER, "quokka")
        faults = len((await find()).items) != 1
        stalls = [await _longest_stall(find) for _ in range(3)]
        return {"hit ms": await _timed(find), "longest stall ms": median(stalls), "faults": faults}


def _open(place: str) -> Supervisor:
    kind = PostgresStore if "://" in place else SQLiteStore
    store = kind(place, encryption_keys=[random.randbytes(32)])
    return Supervisor(
        store=store, max_conversations=None, lifetime=None, window=MessageWindow(WINDOW)
    )


def _vocabulary() -> list[str]:
    words = ["".join(random.choices(_LETTERS, k=random.randint(2, 8))) for _ in range(1000)]
    return words + [word.title() for word in words[:100]] + 3 * _ODD_WORDS


def _prose(words: list[str], length: int) -> str:
    return " ".join(random.choices(words, k=length // 6))


async def _fill(chats: Supervisor, count: int) -> list[str]:
    words, ids = _vocabulary(), []
    questions = [Message.user(_prose(words, QUESTION)) for _ in range(500)]
    answers = [Message.assistant(_prose(words, ANSWER)) for _ in range(500)]
    for number in range(count):
        said = [random.choice(pool) for _ in range(MESSAGES // 2) for pool in (questions, answers)]
        if number >= count - _RECENT:
            said[MESSAGES // 2] = Message.user(f"{_prose(words, QUESTION)} Quokka")
        ids.append(await chats.create(_SEARCHER))
        await chats.add(_SEARCHER, ids[-1], *said)
    return ids


async def _timed(work: Work) -> float:
    began = time.perf_counter()
    await work()
    return 1000 * (time.perf_counter() - began)


async def _cost(work: Work) -> Cost:
    began = time.process_time()
    return Cost(await _timed(work), 1000 * (time.process_time() - began))


async def _peak_megabytes(work: Work) -> float:
    tracemalloc.start()
    await work()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak / 1e6


async def _longest_stall(work: Work) -> float:
    async def tick() -> None:
        while True:
            gaps.append(await _timed(partial(anyio.sleep, 0.001)))

    gaps = [0.0]
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(tick)
        await work()
        tasks.cancel_scope.cancel()
    return max(gaps)


async def _neighbour(chats: Supervisor, search: Work) -> Figures:
    """Another owner's turns, alone and then beside one search after another."""

    async def keep_searching() -> None:
        while True:
            await search()

    engine = Engine(chats)
    turn = partial(engine.turn, await engine.create(full_window()), question(), FakeModel())
    alone = [await _timed(turn) for _ in range(200)]
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(keep_searching)
        beside = [await _timed(turn) for _ in range(200)]
        tasks.cancel_scope.cancel()
    return {
        "turn alone ms": median(alone),
        "turn beside ms": median(beside),
        "turn alone p99": quantiles(alone, n=100)[-1],
        "turn beside p99": quantiles(beside, n=100)[-1],
    }
