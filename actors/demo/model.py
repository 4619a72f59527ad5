"""The two things that can answer: an OpenAI-compatible endpoint, and a stand-in."""

import os
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

import anyio

from actors.demo.options import Options

Model = Callable[[list[Any]], AsyncGenerator[str, None]]


@asynccontextmanager
async def open_model(options: Options) -> AsyncIterator[Model]:
    if not (name := options.model):
        yield stand_in
        return

    from openai import AsyncOpenAI  # here, because it takes a second or two to load

    key = os.getenv("OPENAI_API_KEY") or "unused"  # local servers want none, but the SDK does
    async with AsyncOpenAI(api_key=key, timeout=options.timeout, max_retries=0) as client:
        # OpenAI's newer models refuse the old name, and many local servers ignore the new one.
        limit = (
            "max_completion_tokens" if client.base_url.host == "api.openai.com" else "max_tokens"
        )

        async def ask(prompt: list[Any]) -> AsyncGenerator[str, None]:
            async with await client.chat.completions.create(
                model=name, messages=prompt, stream=True, extra_body={limit: options.max_tokens}
            ) as chunks:
                async for chunk in chunks:
                    if chunk.choices and chunk.choices[0].delta.content:
                        yield chunk.choices[0].delta.content

        yield ask


async def stand_in(prompt: list[Any]) -> AsyncGenerator[str, None]:
    questions = [message["content"] for message in prompt if message["role"] == "user"]
    text = (
        "I am a stand-in, not a model; start the demo with --model for real answers. "
        f"I received {len(prompt)} messages, counting the system text. The questions were: "
        + "; ".join(f"“{question[:40]}”" for question in questions[-10:])
    )
    for number, word in enumerate(text.split(" ")):
        await anyio.sleep(0.03)  # slow enough to watch, and to stop
        yield f" {word}" if number else word
