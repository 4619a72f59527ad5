"""The work that every contender does, and the check that it did it correctly.

Each answer carries a number, one more than the last answer in its prompt. So a turn that read
stale history, or was lost, leaves the final number short of the count of turns.
"""

import base64
import random
from collections.abc import Awaitable, Callable
from typing import Any, Protocol

import anyio
from anyio.lowlevel import checkpoint

WINDOW = 20
QUESTION, ANSWER = 200, 800

Figures = dict[str, float]  # what a scenario returns. Each has "faults".
Prompt = list[Any]
Model = Callable[[Prompt], Awaitable[str]]


class Chats(Protocol):
    async def create(self, history: Prompt) -> str: ...

    async def turn(self, id: str, question: str, model: Model) -> None:
        """Send the last `WINDOW` messages and the question, and store it with the answer."""

    async def history(self, id: str) -> list[str]: ...


class FakeModel:
    def __init__(self, latency: float = 0) -> None:
        self.latency = latency

    async def __call__(self, prompt: Prompt) -> str:
        await (anyio.sleep(self.latency) if self.latency else checkpoint())
        return answer(number_in(prompt[-2]["content"]) + 1 if len(prompt) > 1 else 1)


def question() -> str:
    return "Q".ljust(QUESTION, "q")


def answer(number: int) -> str:
    return f"{number:9}".ljust(ANSWER, "a")


def number_in(text: str) -> int:
    return int(text[:9])


def incompressible(size: int) -> str:
    """Text like an attached file's. A database would shrink one repeated letter to nothing."""
    return base64.b64encode(random.randbytes(size * 3 // 4)).decode()


def full_window() -> Prompt:
    """Numbered up to 0, so that every measured turn evicts."""
    return [
        {"role": role, "content": text}
        for number in range(1 - WINDOW // 2, 1)
        for role, text in (("user", question()), ("assistant", answer(number)))
    ]


async def create_many(chats: Chats, count: int) -> dict[str, int]:
    """New conversations, each with its count of turns so far."""
    turns: dict[str, int] = {}

    async def create(share: int) -> None:
        for _ in range(share):
            turns[await chats.create(full_window())] = 0

    async with anyio.create_task_group() as tasks:
        for first in range(50):
            tasks.start_soon(create, len(range(first, count, 50)))
    return turns


async def faults(chats: Chats, turns: dict[str, int]) -> int:
    """How many turns were lost, read stale history, or are out of order."""
    found, unchecked = 0, iter(turns.items())

    async def check() -> None:
        nonlocal found
        for id, count in unchecked:
            history = (await chats.history(id))[-WINDOW:]
            expected = range(count + 1 - WINDOW // 2, count + 1)
            if history != [text for number in expected for text in (question(), answer(number))]:
                last = [number_in(text) for text in history if len(text) == ANSWER][-1:] or [0]
                found += max(1, count - last[0])

    async with anyio.create_task_group() as tasks:
        for _ in range(50):
            tasks.start_soon(check)
    return found
