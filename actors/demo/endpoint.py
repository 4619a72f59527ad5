"""Asks an OpenAI-compatible endpoint through the SDK, and says why when that goes wrong."""

import os
from typing import Any

import anyio
from openai import APIConnectionError, APIError, APIStatusError, AsyncOpenAI, AsyncStream
from openai.types.chat import ChatCompletionChunk

from actors.demo.model import Chunks, Json, ModelFailure, delta_of

ADVICE = {
    400: "it refused the request, which may be too long for it",
    401: "check OPENAI_API_KEY",
    403: "this key may not use this model",
    404: "check --model and OPENAI_BASE_URL",
    429: "a rate limit or a quota was reached",
}
# The delta fields that show progress. A keep-alive has none of them.
PROGRESS = ("content", "reasoning", "reasoning_content", "tool_calls")
# The optional request fields, keyed by the word that an endpoint's error would use for each.
OPTIONAL = {"tool": "tools", "stream_options": "stream_options"}


class Endpoint:
    def __init__(self, model: str, timeout: float, max_tokens: int) -> None:
        key = os.getenv("OPENAI_API_KEY") or "unused"  # local servers want none, but the SDK does
        # The SDK's own timeout is off, because every keep-alive would reset it.
        self._client = AsyncOpenAI(api_key=key, timeout=None, max_retries=0)
        self._timeout = timeout
        # OpenAI's newer models refuse `max_tokens`, and many local servers ignore
        # `max_completion_tokens`.
        is_openai = self._client.base_url.host == "api.openai.com"
        self._request = {
            "model": model,
            "max_completion_tokens" if is_openai else "max_tokens": max_tokens,
            "stream_options": {"include_usage": True},
        }

    async def close(self) -> None:
        await self._client.close()

    async def ask(self, prompt: list[Any], tools: list[Any]) -> Chunks:
        request = self._request | {"messages": prompt} | ({"tools": tools} if tools else {})
        deadline = anyio.current_time() + self._timeout
        try:
            with anyio.fail_after(self._timeout):
                stream = await self._open(request)
            async with stream:
                while (chunk := await _next_chunk(stream, deadline)) is not None:
                    yield chunk
                    if any(map(delta_of(chunk).get, PROGRESS)):
                        deadline = anyio.current_time() + self._timeout
            return
        except APIStatusError as error:
            cause = f"the endpoint answered {error.status_code}; {_advice(error, prompt)}"
        except TimeoutError:
            cause = f"the endpoint sent no text for {self._timeout:g} s (--timeout)"
        except APIConnectionError:
            cause = "the endpoint cannot be reached; check OPENAI_BASE_URL"
        except APIError:
            cause = "the endpoint reported an error in mid-answer"
        except (ValueError, LookupError, TypeError, AttributeError):
            cause = "the endpoint sent something that is not a chat completion"
        # Raised outside the `except`, so that the SDK's error is not chained to it.
        raise ModelFailure(cause)

    async def _open(self, request: Json) -> AsyncStream[ChatCompletionChunk]:
        """Open the stream, retrying without optional fields that are refused, such as tools."""
        try:
            stream: AsyncStream[ChatCompletionChunk]
            stream = await self._client.chat.completions.create(**request, stream=True)
            return stream
        except APIStatusError as error:
            refused = {field for word, field in OPTIONAL.items() if word in error.message.lower()}
            if not refused & request.keys():
                raise
        return await self._open({k: v for k, v in request.items() if k not in refused})


async def _next_chunk(stream: AsyncStream[ChatCompletionChunk], deadline: float) -> Json | None:
    """Read the next chunk. Returns None once the stream has ended or its connection broke."""
    with anyio.fail_after(deadline - anyio.current_time()):
        try:
            chunk = await anext(stream)
        except Exception as error:
            if isinstance(error, APIError | ValueError) and type(error) is not APIConnectionError:
                raise
            return None  # which error a broken connection gives depends on the SDK's version
    fields: Json = chunk.to_dict(warnings=False)  # a warning would quote the answer
    delta = delta_of(fields)
    if isinstance(delta.get("content"), list):  # as Mistral's reasoning models send it
        delta["content"] = "".join(part.get("text") or "" for part in delta["content"])
    if not isinstance(delta.get("content"), str | None):
        raise TypeError
    return fields


def _advice(error: APIStatusError, prompt: list[Any]) -> str:
    has_files = any(isinstance(message.get("content"), list) for message in prompt)
    if has_files and error.status_code in (400, 415, 422, 500):
        return "this model may not take such a file"
    return ADVICE.get(error.status_code, "the fault is on its side")
