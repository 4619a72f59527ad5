"""Many owners' conversations: how to make them quickly, and how to check turns that may fail.

A turn whose caller left, or whose store went away, may or may not have been stored. So counting
turns, as `bench.work` does, proves nothing. What must hold is that no later turn, and no later
worker, sees less than what was acknowledged.
"""

import asyncio
from collections.abc import Sequence
from typing import NamedTuple

from actors import Message, Supervisor, Turn
from bench.engine import open_engine
from bench.work import WINDOW, Prompt, answer, number_in, question

_AT_ONCE = 250  # enough for the store to make large batches
_MOST_READ_BACK = 200


class Chat(NamedTuple):
    owner: str
    id: str


async def populate(chats: Supervisor, owners: Sequence[str], history: Prompt) -> list[Chat]:
    """One conversation for each item of `owners`. `restore` makes each in a single write."""
    model = await chats.create("model")
    if history:
        await chats.add("model", model, *history)
    data = await chats.export("model", model)
    await chats.delete("model", model)
    made, remaining = list[Chat](), iter(owners)

    async def make() -> None:
        for owner in remaining:
            id = await (chats.restore(owner, data) if history else chats.create(owner))
            made.append(Chat(owner, id))

    await asyncio.gather(*(make() for _ in range(_AT_ONCE)))
    return made


class Ledger:
    """The number of the last acknowledged answer in each conversation."""

    def __init__(self) -> None:
        self._acknowledged: dict[Chat, int] = {}
        self._stale_prompts = 0

    def ask(self, chat: Chat, turn: Turn) -> int:
        """Add the question, build the prompt, and return the number that the answer must have."""
        turn.add(Message.user(question()))
        prompt: Prompt = turn.prompt()
        last = number_in(prompt[-2]["content"])
        self._stale_prompts += last < self._acknowledged.get(chat, 0)
        return last + 1

    def acknowledge(self, chat: Chat, number: int) -> None:
        self._acknowledged[chat] = max(number, self._acknowledged.get(chat, 0))

    async def quick_turn(self, chats: Supervisor, chat: Chat) -> None:
        """A whole turn, with a model that takes no time."""
        async with chats.turn(*chat) as turn:
            number = self.ask(chat, turn)
            turn.add(Message.assistant(answer(number)))
        self.acknowledge(chat, number)

    async def faults(self, place: str) -> int:
        """Stale prompts, and what a new worker finds wrong in a sample of the conversations."""

        async def is_wrong(chat: Chat) -> bool:
            texts = [message.text for message in await reader.supervisor.peek(*chat)]
            last = number_in(texts[-1])
            numbers = range(last + 1 - WINDOW // 2, last + 1)
            expected = [text for number in numbers for text in (question(), answer(number))]
            return texts != expected or last < self._acknowledged[chat]

        step = 1 + len(self._acknowledged) // _MOST_READ_BACK
        async with open_engine(place) as reader:
            wrong = await asyncio.gather(*map(is_wrong, list(self._acknowledged)[::step]))
        return self._stale_prompts + sum(wrong)
