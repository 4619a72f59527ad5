"""Pydantic AI's own conversation store."""

import sqlite3
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from typing import Any

import asyncpg
from pydantic_ai import Conversation
from pydantic_ai.conversation_store import ConversationConflict, ConversationStore
from pydantic_ai.messages import ModelMessage, ModelRequest, ModelResponse, TextPart, UserPromptPart
from pydantic_ai_harness.conversation_store import (
    PostgresConversationStore,
    SqliteConversationStore,
)

from bench.work import WINDOW, Chats, Model, Prompt


class PydanticAI:
    """The `load` and the `save` that go around `Agent.run`, without the agent's own overhead."""

    def __init__(self, store: ConversationStore) -> None:
        self._store = store

    async def create(self, history: Prompt) -> str:
        conversation = Conversation(messages=[_message(**item) for item in history])
        await self._store.save(conversation)
        return conversation.conversation_id

    async def turn(self, id: str, question: str, model: Model) -> None:
        while True:
            conversation = await self._load(id)
            conversation.messages.append(_message("user", question))
            reply = await model([_as_dict(message) for message in conversation.messages])
            conversation.messages.append(_message("assistant", reply))
            with suppress(ConversationConflict):  # another turn was saved first, so begin again
                await self._store.save(conversation)
                return

    async def history(self, id: str) -> list[str]:
        return [_as_dict(message)["content"] for message in (await self._load(id)).messages]

    async def _load(self, id: str) -> Conversation:
        conversation = await self._store.load(id, limit=WINDOW)
        assert conversation is not None
        return conversation


def _message(role: str, content: str) -> ModelMessage:
    if role == "user":
        return ModelRequest(parts=[UserPromptPart(content)])
    return ModelResponse(parts=[TextPart(content)])


def _as_dict(message: Any) -> dict[str, str]:
    role = "user" if message.kind == "request" else "assistant"
    return {"role": role, "content": message.parts[0].content}


@asynccontextmanager
async def open_pydantic_ai(place: str) -> AsyncIterator[Chats]:
    if "://" in place:
        pool: Any
        async with asyncpg.create_pool(place) as pool:
            yield PydanticAI(PostgresConversationStore(pool))
    else:
        # Given a path instead, it would open a connection for every call, which is slower.
        with closing(sqlite3.connect(place, check_same_thread=False)) as connection:
            connection.execute("PRAGMA journal_mode = WAL")  # as it does for a path
            connection.execute("PRAGMA synchronous = FULL")
            yield PydanticAI(SqliteConversationStore(connection=connection))
