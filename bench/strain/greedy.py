"""The things that a greedy owner does. The sizes are those of a run whose `largest` is 10,000."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import asynccontextmanager
from functools import partial
from uuid import uuid4

from actors import ActorsError, ConversationUnavailable, Message, Supervisor
from bench.work import Figures, incompressible

# Erasure is last, since a store may carry on with it after the call has returned.
NUISANCES = (
    "unknown turns",
    "unknown transcripts",
    "listings",
    "unknown deletes",
    "large messages",
    "erasure",
)
GREEDY, HOARDER = "greedy", "hoarder"
PAGE = 100

_Work = Callable[[], Coroutine[None, None, None]]


class Greedy:
    def __init__(self, chats: Supervisor, largest: int) -> None:
        self.figures: Figures = {}
        self.wrong = 0
        self.is_erasing = False
        self._chats, self._largest = chats, largest
        self._answered = self._refused = 0

    @asynccontextmanager
    async def doing(self, nuisance: str | None) -> AsyncIterator[None]:
        tasks = [asyncio.create_task(work()) for work in self._work(nuisance)]
        self.is_erasing, began = nuisance == "erasure", time.perf_counter()
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
        if nuisance != "erasure":  # an engine could spare the bystander by serving nobody else
            seconds = time.perf_counter() - began
            self.figures["greedy answers/s"] = self._answered / seconds
            self.figures["greedy refusals/s"] = self._refused / seconds
        for ending in await asyncio.gather(*tasks, return_exceptions=True):
            if isinstance(ending, Exception):
                raise ending

    def _work(self, nuisance: str | None) -> list[_Work]:
        chats, hundred = self._chats, min(100, self._largest)
        match nuisance:
            case "unknown turns":
                return self._flood(max(1, self._largest // 5), partial(self._miss, self._turn))
            case "unknown transcripts":
                return self._flood(hundred, partial(self._miss, chats.transcript))
            case "listings":
                return self._flood(hundred, partial(chats.conversations, GREEDY, limit=PAGE))
            case "unknown deletes":
                return self._flood(hundred, partial(self._miss, chats.delete))
            case "large messages":
                size = 1000 * min(self._largest, 10_000)
                return self._flood(4, partial(self._commit, incompressible(size)))
            case "erasure":
                return [self._erase]
        return []

    def _flood(self, in_flight: int, call: Callable[[], Awaitable[object]]) -> list[_Work]:
        async def repeat() -> None:
            while True:
                try:
                    await call()
                    self._answered += 1
                except ActorsError:
                    self._refused += 1
                await asyncio.sleep(0)  # a refusal need not suspend, but a real client would

        return [repeat] * in_flight

    async def _miss(self, call: Callable[[str, str], Awaitable[object]]) -> None:
        try:
            await call(GREEDY, str(uuid4()))
        except ConversationUnavailable:
            return
        self.wrong += 1

    async def _turn(self, owner: str, id: str) -> None:
        async with self._chats.turn(owner, id):
            pass

    async def _commit(self, text: str) -> None:
        await self._chats.add(GREEDY, await self._chats.create(GREEDY), Message.user(text))

    async def _erase(self) -> None:
        began = time.perf_counter()
        try:
            count = await self._chats.delete_all(HOARDER)
            self.figures["s to erase"] = time.perf_counter() - began
            left = await self._chats.conversations(HOARDER)
            self.wrong += count != 5 * self._largest or bool(left.items)
        except ActorsError:
            self.figures["erasure failed"] = 1
        finally:
            self.is_erasing = False
