"""What a page of the listing and a `create` cost an owner of many conversations, against fewer."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from statistics import median

import asyncpg

from actors import CapacityReached, Supervisor
from bench.contenders import Contender
from bench.engine import OWNER, open_engine
from bench.strain.crowd import populate
from bench.work import Figures

_PAGE = 100


async def owning(contender: Contender, few: int, many: int, samples: int) -> Figures:
    """Each has a store to itself. They are timed in alternation, so that drift cancels out."""
    async with (
        _store_of(contender, few, room=samples) as small,
        _store_of(contender, many, room=samples) as big,
    ):
        stores = {few: _Timings(small), many: _Timings(big)}
        for _ in range(samples):
            for timings in stores.values():
                await timings.sample()
        wrong = 0
        for timings in stores.values():
            wrong += timings.wrong + (not await timings.is_full())
    figures: Figures = {}
    for call in "page", "create":
        with_few, with_many = (median(timings.ms[call]) for timings in stores.values())
        figures |= {
            f"{call} ms, few": with_few,
            f"{call} ms, many": with_many,
            f"{call}, many / few": with_many / with_few,
        }
    return figures | {"faults": wrong}


@asynccontextmanager
async def _store_of(contender: Contender, count: int, room: int) -> AsyncIterator[Supervisor]:
    async with contender.place() as place:
        if place:  # without the cap, whose cost is in question, so that it is quick in any case
            async with open_engine(place) as builder:
                await populate(builder.supervisor, [OWNER] * count, [])
        if contender.storage == "PostgreSQL":  # as autovacuum soon would, perhaps in mid-run
            connection = await asyncpg.connect(place)
            await connection.execute("VACUUM ANALYZE")
            await connection.close()
        async with open_engine(place, max_per_owner=count + room) as engine:
            if not place:  # no other supervisor can fill a memory store
                await populate(engine.supervisor, [OWNER] * count, [])
            yield engine.supervisor


class _Timings:
    def __init__(self, chats: Supervisor) -> None:
        self.ms: dict[str, list[float]] = {"page": [], "create": []}
        self.wrong = 0
        self._chats = chats

    async def sample(self) -> None:
        began = time.perf_counter()
        id = await self._chats.create(OWNER)
        created = time.perf_counter()
        page = await self._chats.conversations(OWNER, limit=_PAGE)
        self.ms["page"].append(1000 * (time.perf_counter() - created))
        self.ms["create"].append(1000 * (created - began))
        self.wrong += page.items[0].id != id

    async def is_full(self) -> bool:
        try:
            await self._chats.create(OWNER)
        except CapacityReached:
            return True
        return False
