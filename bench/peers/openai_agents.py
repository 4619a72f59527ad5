"""The OpenAI Agents SDK's sessions."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any
from uuid import uuid4

from agents import Session, SQLiteSession, set_tracing_disabled
from agents.extensions.memory import SQLAlchemySession
from sqlalchemy.ext.asyncio import create_async_engine

from bench.work import WINDOW, Chats, Model, Prompt

set_tracing_disabled(True)


class AgentsSessions:
    """The read and the write that `Runner.run` needs, without the runner's own overhead."""

    def __init__(self, new_session: Callable[[str], Session]) -> None:
        self._new_session = new_session
        self.sessions: dict[str, Any] = {}

    async def create(self, history: Prompt) -> str:
        id = str(uuid4())
        self.sessions[id] = self._new_session(id)
        await self.sessions[id].add_items(history)
        return id

    async def turn(self, id: str, question: str, model: Model) -> None:
        session, asked = self.sessions[id], {"role": "user", "content": question}
        reply = await model([*await session.get_items(WINDOW), asked])
        await session.add_items([asked, {"role": "assistant", "content": reply}])

    async def history(self, id: str) -> list[str]:
        return [item["content"] for item in await self.sessions[id].get_items(WINDOW)]


@asynccontextmanager
async def open_agents(place: str) -> AsyncIterator[Chats]:
    if "://" in place:
        engine = create_async_engine("postgresql+asyncpg://" + place.split("://", 1)[1])
        await SQLAlchemySession("first", engine=engine, create_tables=True).get_items()
        yield AgentsSessions(lambda id: SQLAlchemySession(id, engine=engine))
        await engine.dispose()
    else:
        chats = AgentsSessions(lambda id: SQLiteSession(id, place))
        yield chats
        for session in chats.sessions.values():
            session.close()
