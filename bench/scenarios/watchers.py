"""What many open `watch` blocks cost their worker and its turns, and how soon each hears."""

import random
import time
from statistics import median
from typing import Any

import anyio
from anyio.abc import TaskGroup

from actors import Message, Supervisor
from bench.contenders import Contender
from bench.engine import open_engine
from bench.work import Figures, answer, question

_TURNS_IN_A_ROUND = 10
_PATIENCE_SECONDS = 10


class _Sidebars:
    """One watcher for each of many owners."""

    def __init__(self, chats: Supervisor, count: int) -> None:
        self.chats, self.owners = chats, [f"owner {number}" for number in range(count)]
        self.heard_at: dict[tuple[str, str | None], float] = {}
        self._entered, self._all_entered = 0, anyio.Event()

    async def open(self, tasks: TaskGroup) -> None:
        for owner in self.owners:
            tasks.start_soon(self._watch, owner)
        await self._all_entered.wait()

    async def _watch(self, owner: str) -> None:
        async with self.chats.watch(owner) as changes:
            self._entered += 1
            if self._entered == len(self.owners):
                self._all_entered.set()
            async for change in changes:
                self.heard_at.setdefault((owner, change.conversation_id), time.perf_counter())


async def watching(contender: Contender, count: int, seconds: float) -> Figures:
    async with (
        contender.place() as quiet_place,
        contender.place() as place,
        anyio.create_task_group() as tasks,
        open_engine(quiet_place) as quiet,
        open_engine(place) as watched,
    ):
        sidebars, began = _Sidebars(watched.supervisor, count), time.perf_counter()
        await sidebars.open(tasks)
        figures = {"all enter, s": time.perf_counter() - began}
        figures |= await _idling(watched.supervisor, 2 * seconds)
        figures |= await _lags(sidebars, 2 * seconds)
        figures |= await _turns(quiet.supervisor, sidebars, 4 * seconds)
    return figures


async def _idling(chats: Supervisor, seconds: float) -> Figures:
    store: Any = chats._lifespan.engine().views.worker.store  # no public call counts polls
    poll, polls = store.poll_watches, []

    async def counted(request: object) -> Any:
        polls.append(request)
        return await poll(request)

    store.poll_watches, began = counted, time.process_time()
    await anyio.sleep(seconds)
    store.poll_watches = poll
    share = (time.process_time() - began) / seconds
    return {"polls/s": len(polls) / seconds, "idle, % of a core": 100 * share}


async def _lags(sidebars: _Sidebars, seconds: float) -> Figures:
    """A fault is a creation that its owner never heard of, or that another owner did."""
    made_at: dict[tuple[str, str | None], float] = {}
    end = time.perf_counter() + seconds
    while not made_at or time.perf_counter() < end:
        owner = random.choice(sidebars.owners)
        id = await sidebars.chats.create(owner)
        made_at[owner, id] = time.perf_counter()
        await anyio.sleep(0.01)
    with anyio.move_on_after(_PATIENCE_SECONDS):
        while made_at.keys() - sidebars.heard_at.keys():
            await anyio.sleep(0.05)
    heard_at = sidebars.heard_at
    lags = [1000 * (heard_at[key] - at) for key, at in made_at.items() if key in heard_at] or [0]
    faults = len(made_at.keys() ^ heard_at.keys())
    return {"lag, p50 ms": median(lags), "lag, most ms": max(lags), "faults": faults}


async def _turns(quiet: Supervisor, sidebars: _Sidebars, seconds: float) -> Figures:
    """Against a store that nobody watches. The three take turns, so that noise falls on all."""
    cases = (quiet, "nobody"), (sidebars.chats, "nobody"), (sidebars.chats, sidebars.owners[0])
    ids = [await chats.create(owner) for chats, owner in cases]
    times: list[list[float]] = [[] for _ in cases]
    end = time.perf_counter() + seconds
    while not times[0] or time.perf_counter() < end:
        for (chats, owner), id, taken in zip(cases, ids, times, strict=True):
            for _ in range(_TURNS_IN_A_ROUND):
                began = time.perf_counter()
                async with chats.turn(owner, id) as turn:
                    turn.add(Message.user(question()), Message.assistant(answer(1)))
                taken.append(time.perf_counter() - began)
    alone, unwatched, watched = map(median, times)
    return {"unwatched turn, x": unwatched / alone, "watched turn, x": watched / alone}
