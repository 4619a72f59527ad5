"""Asks an OpenAI-compatible endpoint, and says why when that goes wrong.

The SDK makes the request, but the events are read here. The SDK's own stream ends in the same way
whether the endpoint said `[DONE]` or hung up, and its timeout is put off by every keep-alive.
"""

import json
import os
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Any

import anyio
from openai import APIConnectionError, APIStatusError, APITimeoutError, AsyncOpenAI

from actors.demo.model import CutShort, ModelFailure

LONGEST_LINE = 2**24  # bytes

ADVICE = {
    400: "it refused the request, which may be too long for it",
    401: "check OPENAI_API_KEY",
    403: "this key may not use this model",
    404: "check --model and OPENAI_BASE_URL",
    429: "a rate limit or a quota was reached",
}
UNFINISHED = {
    "length": "the model reached its token limit (--max-tokens)",
    "content_filter": "the endpoint's content filter ended the answer",
}


@dataclass(frozen=True)
class Chunk:
    text: str = field(default="", repr=False)
    is_thinking: bool = False
    finish_reason: str | None = None


class Endpoint:
    def __init__(self, model: str, timeout: float, max_tokens: int) -> None:
        key = os.getenv("OPENAI_API_KEY") or "unused"  # local servers want none, but the SDK does
        self.client = AsyncOpenAI(api_key=key, timeout=None, max_retries=0)
        self._model, self._timeout = model, timeout
        # OpenAI's newer models refuse the old name, and many local servers ignore the new one.
        is_openai = self.client.base_url.host == "api.openai.com"
        self._limit = {"max_completion_tokens" if is_openai else "max_tokens": max_tokens}

    async def ask(self, prompt: list[Any]) -> AsyncGenerator[str, None]:
        """The answer's text, piece by piece. Raises `ModelFailure` unless it is all there."""
        try:
            deadline = anyio.current_time() + self._timeout
            with anyio.fail_after(self._timeout):
                stream = await self.client.chat.completions.create(
                    model=self._model, messages=prompt, stream=True, extra_body=self._limit
                )
            async with stream, aclosing(lines_of(stream.response.aiter_bytes())) as lines:
                chunk = Chunk()
                while chunk.finish_reason is None:
                    with anyio.fail_after(deadline - anyio.current_time()):
                        line = await anext(lines, None)
                    if line is None:
                        raise CutShort("the endpoint's stream ended early")
                    chunk = parse(line)
                    if chunk.text:
                        yield chunk.text
                    if chunk.text or chunk.is_thinking:  # a keep-alive is not progress
                        deadline = anyio.current_time() + self._timeout
            if chunk.finish_reason in UNFINISHED:
                raise CutShort(UNFINISHED[chunk.finish_reason])
            return
        except APIStatusError as error:
            advice = ADVICE.get(error.status_code, "the fault is on its side")
            cause = f"the endpoint answered {error.status_code}; {advice}"
        except (TimeoutError, APITimeoutError):
            cause = f"the endpoint sent no text for {self._timeout:g} s (--timeout)"
        except APIConnectionError:
            cause = "the endpoint cannot be reached; check OPENAI_BASE_URL"
        raise ModelFailure(cause)  # out here, so that it does not carry the SDK's error with it


async def lines_of(body: AsyncIterator[bytes]) -> AsyncGenerator[bytes, None]:
    """Split as bytes, since a split of text would also break at a U+2028 in the answer."""
    unread = b""
    while len(unread) <= LONGEST_LINE:
        try:
            unread += await anext(body)
        except Exception:  # the body has ended, or its connection has broken
            if unread.endswith(b"[DONE]"):
                yield unread
            return
        *lines, unread = unread.replace(b"\r", b"\n").split(b"\n")
        for line in lines:
            yield line
    raise ModelFailure("the endpoint sent an event that is too large")


def parse(line: bytes) -> Chunk:
    name, _, data = line.partition(b":")
    if name != b"data" or not data.strip():
        return Chunk()
    if data.strip() == b"[DONE]":
        return Chunk(finish_reason="stop")  # some servers give no reason of their own
    try:
        event = json.loads(data)
        if event.get("error"):
            raise ModelFailure("the endpoint reported an error in mid-answer")
        choice = (event.get("choices") or [{}])[0]
        delta = choice.get("delta") or {}
        text, reason = delta.get("content") or "", choice.get("finish_reason") or None
        if isinstance(text, str) and isinstance(reason, str | None):
            is_thinking = bool(delta.get("reasoning_content") or delta.get("reasoning"))
            return Chunk(text, is_thinking, reason)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        pass
    raise ModelFailure("the endpoint sent something that is not a chat completion")
