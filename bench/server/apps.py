"""One chat route, written with the library and without it, in each of two protocols.

All of them make the same call with OpenAI's SDK, and send a frame for each chunk.
"""

import json
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from uuid import uuid4

import openai
from openai.types.chat import ChatCompletionChunk
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

from actors import Message, Supervisor, Turn
from actors.integrations.starlette import ReplyResponse
from actors.integrations.web import ChatAPI
from bench.engine import open_engine
from bench.work import WINDOW, Prompt, full_window

Model = Callable[..., Awaitable[openai.AsyncStream[ChatCompletionChunk]]]


def events_with_a_dict(model_port: int) -> Starlette:
    async def frames(history: Prompt, question: str) -> AsyncIterator[str]:
        id, pieces = uuid4().hex, list[str]()
        history.append({"role": "user", "content": question})
        yield f"id: {id}.0\nevent: start\ndata: {json.dumps({'reply_id': id})}\n\n"
        async with await model(messages=history[-WINDOW - 1 :]) as stream:
            async for chunk in stream:
                if chunk.choices and (text := chunk.choices[0].delta.content):
                    pieces.append(text)
                    yield f"id: {id}.{len(pieces)}\nevent: text\ndata: {json.dumps(text)}\n\n"
        history.append({"role": "assistant", "content": "".join(pieces)})
        yield f"id: {id}.end\nevent: done\ndata: {{}}\n\n"

    async def chat(request: Request) -> Response:
        history, body = histories[await _user(request)], await request.json()
        return StreamingResponse(frames(history, body["text"]), media_type="text/event-stream")

    model, histories = _model(model_port), defaultdict[str, Prompt](full_window)
    return Starlette(routes=[Route("/api/chat", chat, methods=["POST"])])


def events_with_replies(model_port: int, place: str, users: list[str]) -> Starlette:
    async def answer(question: str, turn: Turn) -> AsyncIterator[str]:
        turn.add(Message.user(question))
        async with await model(messages=turn.prompt()) as stream:
            async for chunk in stream:
                if chunk.choices and (text := chunk.choices[0].delta.content):
                    yield text

    async def chat(request: Request) -> Response:
        user, body = await _user(request), await request.json()
        chats: Supervisor = app.state.chats
        return ReplyResponse(await chats.start(user, ids[user], partial(answer, body["text"])))

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        async with open_engine(place) as engine:
            app.state.chats = engine.supervisor
            ids.update(await _create_chats(engine.supervisor, users))
            yield

    model, ids = _model(model_port), dict[str, str]()
    app = Starlette(routes=[Route("/api/chat", chat, methods=["POST"])], lifespan=lifespan)
    return app


def ai_sdk_with_a_dict(model_port: int) -> Starlette:
    def frame(**chunk: str) -> str:
        return f"data: {json.dumps(chunk)}\n\n"

    async def frames(history: Prompt, question: str) -> AsyncIterator[str]:
        pieces = []
        history.append({"role": "user", "content": question})
        yield frame(type="start", messageId=uuid4().hex) + frame(type="text-start", id="text")
        async with await model(messages=history[-WINDOW - 1 :]) as stream:
            async for chunk in stream:
                if chunk.choices and (text := chunk.choices[0].delta.content):
                    pieces.append(text)
                    yield frame(type="text-delta", id="text", delta=text)
        history.append({"role": "assistant", "content": "".join(pieces)})
        yield frame(type="text-end", id="text") + frame(type="finish") + "data: [DONE]\n\n"

    async def chat(request: Request) -> Response:
        history, body = histories[await _user(request)], await request.json()
        question = body["messages"][-1]["parts"][0]["text"]
        return StreamingResponse(frames(history, question), media_type="text/event-stream")

    model, histories = _model(model_port), defaultdict[str, Prompt](full_window)
    return Starlette(routes=[Route("/api/chat", chat, methods=["POST"])])


def ai_sdk_with_chat_api(model_port: int, place: str, users: list[str]) -> Starlette:
    async def answer(turn: Turn) -> None:
        await turn.relay(model(messages=turn.prompt()))

    @asynccontextmanager
    async def lifespan(app: Starlette) -> AsyncIterator[None]:
        async with open_engine(place) as engine:
            await _create_chats(engine.supervisor, users)
            app.mount("/api", ChatAPI(engine.supervisor, answer, owner=_user))
            yield

    model = _model(model_port)
    return Starlette(lifespan=lifespan)


def _model(port: int) -> Model:
    client = openai.AsyncOpenAI(
        base_url=f"http://127.0.0.1:{port}",
        api_key="none",
        http_client=openai.DefaultAsyncHttpxClient(trust_env=False),  # so that it uses no proxy
    )
    return lambda messages: client.chat.completions.create(
        model="m", messages=messages, stream=True
    )


async def _user(request: Request) -> str:
    return request.headers["x-user"]


async def _create_chats(chats: Supervisor, users: list[str]) -> dict[str, str]:
    ids = {user: await chats.get_or_create(user, "chat") for user in users}
    for user, id in ids.items():
        await chats.add(user, id, *full_window())
    return ids
