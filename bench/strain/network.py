"""The way to PostgreSQL: direct, or through a proxy that adds distance or falls silent.

The proxy has a process of its own, so that its work is not charged to the worker, and a busy
worker does not make the database seem farther away.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from multiprocessing.connection import Connection

from bench.distance import ROUND_TRIP
from bench.proxy import Link, Proxy
from bench.strain.apart import processes

NEAR, FAR = "near", "far"


@dataclass(frozen=True)
class Relay:
    url: str
    _orders: Connection

    def set_silent(self, silent: bool) -> None:
        self._orders.send(silent)


@asynccontextmanager
async def relay_to(url: str, round_trip: float = 0) -> AsyncIterator[Relay]:
    ours, theirs = processes.Pipe()
    process = processes.Process(target=_serve, args=(url, round_trip, theirs), daemon=True)
    process.start()
    theirs.close()
    try:
        yield Relay(await asyncio.to_thread(ours.recv), ours)
    finally:
        process.kill()
        process.join()
        ours.close()


@asynccontextmanager
async def reached_from(distance: str, place: str) -> AsyncIterator[str]:
    """The address at which a worker that is `NEAR` or `FAR` finds the store."""
    if distance == FAR:
        async with relay_to(place, ROUND_TRIP) as relay:
            yield relay.url
    else:
        yield place


class _SilenceableProxy(Proxy):
    """It keeps no record of requests, which here would run to gigabytes."""

    def __init__(self, round_trip: float) -> None:
        super().__init__(round_trip)
        self.speaking = asyncio.Event()
        self.speaking.set()

    async def on_request(self, link: Link, data: bytes) -> None:
        await self.on_reply(link)

    async def on_reply(self, link: Link) -> None:
        if not self.speaking.is_set():
            await self.speaking.wait()
            raise ConnectionError  # its bytes are lost, so it is of no more use to either end


def _serve(url: str, round_trip: float, orders: Connection) -> None:
    async def main() -> None:
        proxy = _SilenceableProxy(round_trip)
        async with proxy.before(url) as address:
            orders.send(address)
            while True:
                if await asyncio.to_thread(orders.recv):
                    proxy.speaking.clear()
                else:
                    proxy.speaking.set()

    asyncio.run(main())
