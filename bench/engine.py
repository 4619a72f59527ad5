"""The engine as a contender, through its public interface alone."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from actors import Message, MessageWindow, Supervisor
from actors.stores import MemoryStore, PostgresStore, SQLiteStore
from bench.work import WINDOW, Model, Prompt

OWNER = "owner"


class Engine:
    def __init__(self, supervisor: Supervisor) -> None:
        self.supervisor = supervisor

    async def create(self, history: Prompt) -> str:
        id = await self.supervisor.create(OWNER)
        await self.supervisor.add(OWNER, id, *history)
        return id

    async def turn(self, id: str, question: str, model: Model) -> None:
        async with self.supervisor.turn(OWNER, id) as turn:
            turn.add(Message.user(question))
            turn.add(Message.assistant(await model(turn.prompt())))

    async def history(self, id: str) -> list[str]:
        return [message.text for message in await self.supervisor.peek(OWNER, id)]


@asynccontextmanager
async def open_engine(place: str, **settings: Any) -> AsyncIterator[Engine]:
    store = (
        PostgresStore(place) if "://" in place else SQLiteStore(place) if place else MemoryStore()
    )
    defaults: dict[str, Any] = {
        "max_conversations": 10**7,
        "lifetime": 86_400,
        "window": MessageWindow(WINDOW),
    }
    async with Supervisor(store=store, **(defaults | settings)) as supervisor:
        yield Engine(supervisor)
