"""For each provider, the streams that `relay` can be given, and the SDK's own way to read one."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import anthropic
import httpx
import httpx2
import openai
from google import genai

from bench.sdks import recordings

_URL = "http://127.0.0.1"  # never dialled: the transport answers by itself
_QUESTION: Any = [{"role": "user", "content": "A question"}]


@dataclass(frozen=True)
class Sdk:
    streams: dict[str, Callable[[], object]]
    read: Callable[[], Awaitable[str]]  # passes over every event, and returns the answer's text


def _transport(library: Any, events: Iterable[recordings.Event]) -> Any:
    async def body() -> AsyncIterator[bytes]:
        for frame in frames:
            yield frame

    frames, headers = recordings.frames(events), {"content-type": "text/event-stream"}
    return library.MockTransport(lambda _: library.Response(200, headers=headers, content=body()))


def _options(events: Iterable[recordings.Event]) -> dict[str, Any]:
    http_client = httpx2.AsyncClient(transport=_transport(httpx2, events))
    return {"base_url": _URL, "api_key": "none", "http_client": http_client}


def _streams(raw: Callable[[], Any], helper: Callable[[], Any]) -> dict[str, Callable[[], object]]:
    return {"raw": raw, "helper": helper, "entered helper": lambda: helper().__aenter__()}


@asynccontextmanager
async def _chat(tokens: list[str]) -> AsyncIterator[Sdk]:
    async def read() -> str:
        async with helper() as stream:
            async for _ in stream:
                pass
            return (await stream.get_final_completion()).choices[0].message.content or ""

    async with openai.AsyncOpenAI(**_options(recordings.chat(tokens))) as client:
        api, request = client.chat.completions, {"model": "m", "messages": _QUESTION}
        helper = partial(api.stream, **request)
        yield Sdk(_streams(partial(api.create, **request, stream=True), helper), read)


@asynccontextmanager
async def _responses(tokens: list[str]) -> AsyncIterator[Sdk]:
    async def read() -> str:
        async with helper() as stream:
            async for _ in stream:
                pass
            return (await stream.get_final_response()).output_text

    async with openai.AsyncOpenAI(**_options(recordings.responses(tokens))) as client:
        api, request = client.responses, {"model": "m", "input": _QUESTION}
        helper = partial(api.stream, **request)
        yield Sdk(_streams(partial(api.create, **request, stream=True), helper), read)


@asynccontextmanager
async def _anthropic(tokens: list[str]) -> AsyncIterator[Sdk]:
    async def read() -> str:
        async with helper() as stream:
            async for _ in stream:
                pass
            return await stream.get_final_text()

    async with anthropic.AsyncAnthropic(**_options(recordings.anthropic(tokens))) as client:
        api, request = client.messages, {"model": "m", "max_tokens": 999, "messages": _QUESTION}
        helper = partial(api.stream, **request)
        yield Sdk(_streams(partial(api.create, **request, stream=True), helper), read)


@asynccontextmanager
async def _gemini(tokens: list[str]) -> AsyncIterator[Sdk]:
    async def read() -> str:
        """It has no helper that puts one answer together, so this only joins the chunks' text."""
        return "".join([chunk.text or "" async for chunk in await raw()])

    transport = _transport(httpx, recordings.gemini(tokens))
    options = genai.types.HttpOptions(base_url=_URL, async_client_args={"transport": transport})
    async with genai.Client(api_key="none", vertexai=False, http_options=options).aio as client:
        raw = partial(client.models.generate_content_stream, model="m", contents="A question")
        yield Sdk({"raw": raw}, read)


SDKS = {"Chat": _chat, "Responses": _responses, "Anthropic": _anthropic, "Gemini": _gemini}
