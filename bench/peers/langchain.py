"""LangGraph's checkpointers, and LangChain's message history."""

import os
import warnings
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any
from uuid import uuid4

from langchain_core.chat_history import InMemoryChatMessageHistory
from langchain_core.messages import (
    AIMessage,
    HumanMessage,
    RemoveMessage,
    convert_to_messages,
    convert_to_openai_messages,
)
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from psycopg_pool import AsyncConnectionPool

from bench.work import WINDOW, Chats, Model, Prompt

os.environ.update(LANGSMITH_TRACING="false", LANGCHAIN_TRACING_V2="false")


class LangGraph:
    """A graph of one node, which trims its state. It saves once a turn, its fastest mode."""

    def __init__(self, saver: Any) -> None:
        graph = StateGraph(MessagesState).add_node("reply", self._reply).add_edge(START, "reply")
        self._graph: Any = graph.compile(checkpointer=saver)

    async def _reply(self, state: MessagesState, config: RunnableConfig) -> dict[str, Any]:
        reply = await config["configurable"]["model"](convert_to_openai_messages(state["messages"]))
        old = [RemoveMessage(id=str(message.id)) for message in state["messages"][: 1 - WINDOW]]
        return {"messages": [*old, AIMessage(reply)]}

    async def create(self, history: Prompt) -> str:
        id = str(uuid4())
        await self._graph.aupdate_state(_thread(id), {"messages": history}, as_node="reply")
        return id

    async def turn(self, id: str, question: str, model: Model) -> None:
        asked = {"messages": [HumanMessage(question)]}
        await self._graph.ainvoke(asked, _thread(id, model=model), durability="exit")

    async def history(self, id: str) -> list[str]:
        state = await self._graph.aget_state(_thread(id))
        return [message.content for message in state.values["messages"]]


def _thread(id: str, **more: object) -> dict[str, Any]:
    return {"configurable": {"thread_id": id, **more}}


@asynccontextmanager
async def open_langgraph(place: str) -> AsyncIterator[Chats]:
    async with AsyncExitStack() as stack:
        saver: Any = InMemorySaver()
        if "://" in place:
            pool: Any = AsyncConnectionPool(place, kwargs={"autocommit": True}, open=False)
            saver = AsyncPostgresSaver(await stack.enter_async_context(pool))
            await saver.setup()
        elif place:
            saver = await stack.enter_async_context(AsyncSqliteSaver.from_conn_string(place))
        yield LangGraph(saver)


class LangChain:
    def __init__(self) -> None:
        self._histories: dict[str, InMemoryChatMessageHistory] = {}

    async def create(self, history: Prompt) -> str:
        id = str(uuid4())
        with warnings.catch_warnings(action="ignore"):  # it is deprecated, and still much used
            self._histories[id] = InMemoryChatMessageHistory(messages=convert_to_messages(history))
        return id

    async def turn(self, id: str, question: str, model: Model) -> None:
        history, asked = self._histories[id], HumanMessage(question)
        remembered = (await history.aget_messages())[-WINDOW:]
        reply = await model(convert_to_openai_messages([*remembered, asked]))
        await history.aadd_messages([asked, AIMessage(reply)])

    async def history(self, id: str) -> list[str]:
        return [message.text for message in self._histories[id].messages[-WINDOW:]]
