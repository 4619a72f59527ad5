"""A model behind OpenAI's Chat Completions API, which writes at a steady pace."""

import asyncio
from collections.abc import AsyncIterator
from functools import cache
from itertools import pairwise

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import StreamingResponse
from starlette.routing import Route

from bench.sdks import recordings
from bench.work import ANSWER, WINDOW, answer, number_in

CHUNKS = 150


def model(pause: float) -> Starlette:
    async def paced(frames: list[bytes]) -> AsyncIterator[bytes]:
        for frame in frames:
            await asyncio.sleep(pause)
            yield frame
        yield b"data: [DONE]\n\n"

    async def complete(request: Request) -> StreamingResponse:
        prompt = (await request.json())["messages"]
        if len(prompt) != WINDOW + 1:  # the SDK's work grows with it, so both sides must send this
            raise ValueError(f"the prompt has {len(prompt)} messages")
        frames = _frames(number_in(prompt[-2]["content"]) + 1)
        return StreamingResponse(paced(frames), media_type="text/event-stream")

    return Starlette(routes=[Route("/chat/completions", complete, methods=["POST"])])


@cache
def _frames(number: int) -> list[bytes]:
    text, cuts = answer(number), (ANSWER * n // CHUNKS for n in range(CHUNKS + 1))
    return recordings.frames(recordings.chat([text[start:end] for start, end in pairwise(cuts)]))
