"""More turns than the store can take, from callers who give up.

First the store's capacity is found. Then each case offers a multiple of it to a new worker, and
afterwards drops to half of it. Goodput is the turns a second that were acknowledged while their
callers still waited. It is counted at the end of the load, once queues have had time to build and
the worker has had time to learn that its callers give up.
"""

import asyncio
import time
from array import array
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from typing import NamedTuple

import psutil

from actors import DEFAULT, ActorsError, Message, Overloaded, Supervisor
from bench.contenders import Contender
from bench.engine import open_engine
from bench.strain.apart import apart
from bench.strain.arrivals import Arrivals, percentile
from bench.strain.crowd import Chat, Ledger, populate
from bench.strain.network import reached_from
from bench.work import Figures, answer, full_window

MULTIPLES = 0.5, 1, 2, 4
_CHATS_AN_OWNER = 4
_FEWEST_CALLERS = 500


class Case(NamedTuple):
    distance: str
    is_default: bool  # or else `max_backlog=None`, which refuses nothing
    multiple: float

    def __str__(self) -> str:
        return f"{self.distance}, {self.setting}, {self.multiple}x"

    @property
    def setting(self) -> str:
        return "default" if self.is_default else "max_backlog=None"


@dataclass(frozen=True)
class _Pace:
    """A longer run has longer phases. A shorter one shrinks the model and the patience too."""

    seconds: float

    def of(self, full_size: float) -> float:
        return full_size * min(1, self.seconds)

    @property
    def model(self) -> float:
        return self.of(0.5)

    @property
    def patience(self) -> float:
        return self.of(3)

    @property
    def normal(self) -> float:
        """A turn that takes longer than this shows that the worker has yet to recover."""
        return 2 * self.model


async def overload(
    contender: Contender, conversations: int, seconds: float, cases: Sequence[Case]
) -> dict[Case, Figures]:
    pace, found, limit = _Pace(seconds), dict[Case, Figures](), 60 + 30 * seconds
    async with contender.place() as place:
        async with open_engine(place) as engine:
            owners = [f"owner {n // _CHATS_AN_OWNER}" for n in range(conversations)]
            crowd = await populate(engine.supervisor, owners, full_window())
        for distance in dict.fromkeys(case.distance for case in cases):
            here = [case for case in cases if case.distance == distance]
            async with reached_from(distance, place) as address:
                probe = await apart(partial(_capacity, address, crowd, pace), limit)
                if "capacity" not in probe:
                    found |= dict.fromkeys(here, probe)
                    continue
                capacity = probe["capacity"]
                for case in here:
                    run = partial(_offer, place, address, crowd, pace, case, capacity)
                    found[case] = await apart(run, limit)
            peak = max(capacity, *(found[case].get("goodput", 0) for case in here))
            for case in here:
                share = 100 * found[case].get("goodput", 0) / peak
                found[case] = {"capacity": capacity, "% of peak": share} | found[case]
    return found


async def _capacity(address: str, crowd: list[Chat], pace: _Pace) -> Figures:
    """The best rate of callers who wait for their answers. They are doubled in number until a turn
    spends as long in the store as in the model."""
    ledger, turns, best, stopping = Ledger(), 0, 0.0, False

    async def converse(chat: Chat, delay: float) -> None:
        nonlocal turns
        await asyncio.sleep(delay)
        while not stopping:
            async with engine.supervisor.turn(*chat) as turn:
                number = ledger.ask(chat, turn)
                await asyncio.sleep(pace.model)
                turn.add(Message.assistant(answer(number)))
            turns += 1

    async with open_engine(address) as engine, asyncio.TaskGroup() as tasks:
        callers = 0
        while not stopping:
            joining = crowd[callers : max(_FEWEST_CALLERS, 2 * callers)]
            for index, chat in enumerate(joining):
                tasks.create_task(converse(chat, pace.model * index / len(joining)))
            callers += len(joining)
            await asyncio.sleep(2 * pace.model)
            before, began = turns, time.perf_counter()
            await asyncio.sleep(1.5 * pace.seconds)
            while turns == before:  # a very short run may see none
                await asyncio.sleep(pace.model)
            rate = (turns - before) / (time.perf_counter() - began)
            best = max(best, rate)
            stopping = rate < callers / pace.model / 2 or callers == len(crowd)
    return {"capacity": best}


class _Callers:
    """Takes each caller through a turn, and keeps the score."""

    def __init__(self, chats: Supervisor, crowd: list[Chat], pace: _Pace) -> None:
        self.ledger = Ledger()
        self.counts = Counter[str]()
        self.served_at, self.refusal_ms = array("d"), array("d")
        self.last_abnormal = 0.0  # when the last caller who was not served promptly was due
        self._chats, self._pace = chats, pace
        # The most recently freed is used first, so that only as many are live as the load needs.
        self._free, self._shared = crowd[::-1], cycle(crowd)

    async def call(self, due: float) -> None:
        is_alone = bool(self._free)
        chat = self._free.pop() if is_alone else next(self._shared)
        prompt = False
        try:
            await self._turn(chat)
            now = time.perf_counter()
            prompt = now - due <= self._pace.normal
            if now - due <= self._pace.patience:
                self.served_at.append(now)
        except Overloaded:
            self.refusal_ms.append(1000 * (time.perf_counter() - due))
        except ActorsError:
            self.counts["errors"] += 1
        finally:
            if not prompt:
                self.last_abnormal = max(self.last_abnormal, due)
            if is_alone:
                self._free.append(chat)

    async def _turn(self, chat: Chat) -> None:
        finished, task = False, asyncio.current_task()
        assert task is not None
        try:
            async with self._chats.turn(*chat) as turn:
                number = self.ledger.ask(chat, turn)
                self.counts["model calls"] += 1
                self.counts["called after leaving"] += bool(task.cancelling())
                await asyncio.sleep(self._pace.model)
                turn.add(Message.assistant(answer(number)))
                finished = True
        except ActorsError:
            self.counts["commits failed"] += finished
            raise
        except asyncio.CancelledError:
            self.counts["left during commit"] += finished
            raise
        self.ledger.acknowledge(chat, number)


async def _offer(
    place: str, address: str, crowd: list[Chat], pace: _Pace, case: Case, capacity: float
) -> Figures:
    # At twice the capacity, a plain queue takes five seconds to outgrow the callers' patience.
    settling, counted = (pace.seconds * n for n in ((12, 4) if case.multiple >= 1 else (2, 2)))
    rate = case.multiple * capacity
    async with open_engine(address, max_backlog=DEFAULT if case.is_default else None) as engine:
        callers = _Callers(engine.supervisor, crowd, pace)
        await callers.ledger.quick_turn(engine.supervisor, crowd[0])  # so that it has connected
        arrivals = Arrivals(callers.call, pace.patience)
        began = time.perf_counter()
        first_mb = await _peak_megabytes(arrivals, rate, settling)
        second_mb = await _peak_megabytes(arrivals, rate, counted)
        dropped = began + settling + counted

        def is_normal() -> bool:
            calm_for = time.perf_counter() - max(dropped, callers.last_abnormal)
            return calm_for > 1.5 * pace.normal and arrivals.longest_wait() < pace.normal

        if case.multiple > 0.5:
            await arrivals.offer(capacity / 2, pace.of(10), until=is_normal)
        await arrivals.finish()

    counts, served = callers.counts, callers.served_at
    figures = {
        "offered": rate,
        "goodput": sum(dropped - counted <= at < dropped for at in served) / counted,
        "refused": len(callers.refusal_ms),
    }
    if callers.refusal_ms:
        figures["refusal p50 ms"] = percentile(callers.refusal_ms, 50)
        figures["refusal p99 ms"] = percentile(callers.refusal_ms, 99)
    return figures | {
        "MB": second_mb,
        "MB grown": second_mb - first_mb,
        "s to normal": max(0, callers.last_abnormal - dropped),
        "commits failed": counts["commits failed"],
        "left during commit": counts["left during commit"],
        "called after leaving": counts["called after leaving"],
        "% of model calls wasted": 100 * (1 - len(served) / max(1, counts["model calls"])),
        "errors": counts["errors"],
        "faults": await callers.ledger.faults(place),
    }


async def _peak_megabytes(arrivals: Arrivals, rate: float, seconds: float) -> float:
    """Offer the load, and return the most memory that the process was seen to hold meanwhile."""
    process, peak = psutil.Process(), 0
    for _ in range(10):
        await arrivals.offer(rate, seconds / 10)
        peak = max(peak, process.memory_info().rss)
    return peak / 1e6
