"""The one way to try something again: a loop that ends when its attempts or its time run out.

async for _ in Attempts(seconds=10, longest_pause=0.05):
    if await it_worked():
        return
raise ...
"""

import math
import random
from typing import Self

import anyio

_SHORTEST_PAUSE = 0.001


class Attempts:
    """The first attempt begins at once. Before each later one it pauses for up to an eighth of the
    time spent so far, at random so that rival workers do not keep colliding."""

    def __init__(
        self, most: float = math.inf, *, seconds: float = math.inf, longest_pause: float = 0
    ) -> None:
        self._most, self._seconds, self._longest_pause = most, seconds, longest_pause
        self._began = anyio.current_time()
        self._made = 0

    def elapsed(self) -> float:
        return anyio.current_time() - self._began

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> int:
        """Returns the attempt's number, from 1."""
        if self._made:
            if self._made >= self._most or self.elapsed() >= self._seconds:
                raise StopAsyncIteration
            pause = min(self._longest_pause, _SHORTEST_PAUSE + self.elapsed() / 8)
            await anyio.sleep(pause * random.uniform(0.5, 1))
        self._made += 1
        return self._made
