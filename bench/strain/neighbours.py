"""One owner does something greedy, and another's turns and listings are timed meanwhile.

Both use the same worker. Each case has a new one, so that it inherits no queue from the last.
The first second is reported apart. In it the whole flood arrives at one instant, and a worker opens
more connections, and each of those happens only once.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from itertools import cycle
from typing import NamedTuple

from actors import ActorsError, Supervisor
from bench.contenders import Contender
from bench.engine import open_engine
from bench.strain.arrivals import Arrivals, percentile
from bench.strain.crowd import Chat, Ledger, populate
from bench.strain.greedy import GREEDY, HOARDER, PAGE, Greedy
from bench.strain.network import reached_from
from bench.work import Figures, full_window

_BYSTANDER = "bystander"
_TURNS_A_SECOND, _LISTINGS_A_SECOND = 100, 10
_PATIENCE = 10
_LONGEST_ERASURE = 60


class Case(NamedTuple):
    distance: str
    nuisance: str

    def __str__(self) -> str:
        return f"{self.distance}, {self.nuisance}"


async def neighbours(
    contender: Contender, largest: int, seconds: float, cases: Sequence[Case]
) -> dict[Case, Figures]:
    """At full size, `largest` is 10,000."""
    found: dict[Case, Figures] = {}
    for distance in dict.fromkeys(case.distance for case in cases):
        here = [case for case in cases if case.distance == distance]
        async with contender.place() as place, reached_from(distance, place) as address:
            async with open_engine(place, keep_transcript=True) as engine:
                chats = engine.supervisor
                own = await populate(chats, [_BYSTANDER] * min(PAGE, largest), full_window())
                await populate(chats, [GREEDY] * min(PAGE, largest), [])
                if Case(distance, "erasure") in here:
                    await populate(chats, [HOARDER] * 5 * largest, full_window()[-2:])
            usual = await _beside(None, place, address, own, largest, seconds)
            for case in here:
                during = await _beside(case.nuisance, place, address, own, largest, seconds)
                found[case] = _compared(usual, during)
    return found


def _compared(usual: Figures, during: Figures) -> Figures:
    figures: Figures = {}
    for call in "turn", "listing":
        before, after = usual[call], during.pop(call)
        figures |= {
            f"{call} p99 ms, usual": before,
            f"{call} p99 ms, during": after,
            f"{call} x": after / before,
            f"{call} % of allowed": 100 * after / max(4 * before, 100),
        }
    return figures | during | {"faults": usual["faults"] + during["faults"]}


async def _beside(
    nuisance: str | None, place: str, address: str, own: list[Chat], largest: int, seconds: float
) -> Figures:
    async with open_engine(address, keep_transcript=True) as engine:
        bystander = _Bystander(engine.supervisor, own)
        greedy = Greedy(engine.supervisor, largest)
        await bystander.warm_up()
        closes = time.perf_counter() + 4 * seconds
        async with greedy.doing(nuisance):
            first = await bystander.measure(seconds, until=lambda: False)
            figures = await bystander.measure(
                3 * seconds + _LONGEST_ERASURE,
                until=lambda: time.perf_counter() > closes and not greedy.is_erasing,
            )
    faults = bystander.wrong + greedy.wrong + await bystander.ledger.faults(place)
    figures["p99 ms, first second"] = max(first["turn"], first["listing"])
    return figures | greedy.figures | {"faults": faults}


class _Bystander:
    def __init__(self, chats: Supervisor, own: list[Chat]) -> None:
        self.ledger = Ledger()
        self.wrong = 0
        self._chats, self._own, self._next = chats, own, cycle(own)
        self._failures = 0

    async def warm_up(self) -> None:
        """A connection's first use of a statement is slow, and would inflate what is usual."""
        for _ in range(2):
            await asyncio.gather(self._list(), *(self._turn() for _ in self._own))

    async def measure(self, longest: float, until: Callable[[], bool]) -> Figures:
        """The p99 of each kind of call, in milliseconds."""
        turn, listing = await asyncio.gather(
            self._p99(self._turn, _TURNS_A_SECOND, longest, until),
            self._p99(self._list, _LISTINGS_A_SECOND, longest, until),
        )
        return {"turn": turn, "listing": listing, "failures": self._failures}

    async def _p99(
        self,
        call: Callable[[], Awaitable[None]],
        rate: float,
        longest: float,
        until: Callable[[], bool],
    ) -> float:
        async def timed(due: float) -> None:
            seconds = None
            try:
                with suppress(ActorsError):
                    await call()
                    seconds = time.perf_counter() - due
            finally:
                self._failures += seconds is None
                waits.append(seconds or _PATIENCE)  # a quick refusal is not a quick answer

        waits, arrivals = list[float](), Arrivals(timed, _PATIENCE)
        await arrivals.offer(rate, longest, until=lambda: arrivals.most_waiting > 0 and until())
        await arrivals.finish()
        return 1000 * percentile(waits, 99)

    async def _turn(self) -> None:
        await self.ledger.quick_turn(self._chats, next(self._next))

    async def _list(self) -> None:
        page = await self._chats.conversations(_BYSTANDER, limit=PAGE)
        self.wrong += {item.id for item in page.items} != {chat.id for chat in self._own}
