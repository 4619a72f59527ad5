"""What the demo asks of a model, whether that is `endpoint.py` or `stand_in.py`."""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Any

from actors import ActorsError

Json = dict[str, Any]
Chunks = AsyncGenerator[Json, None]  # a stream of OpenAI's Chat Completions, as dicts
Model = Callable[[list[Any], list[Any]], Chunks]  # given the prompt and the tools

# The finish reasons of an answer that is not whole.
UNFINISHED = {
    "length": "the model reached its token limit (--max-tokens)",
    "content_filter": "the endpoint's content filter ended the answer",
}


class ModelFailure(ActorsError):
    """The model did not finish. The text gives the cause in the demo's own words, since an
    endpoint's may quote the prompt or the key."""

    http_status = 424  # a page sees an error's text only if its status is below 500


class CutShort(ModelFailure):
    """The answer ended too soon, but what came of it is worth keeping."""


async def checked(chunks: Chunks, most_characters: int) -> Chunks:
    """Passes the chunks on, and raises `ModelFailure` unless they make a whole answer."""
    text, has_call, reason = "", False, None
    async with aclosing(chunks):
        async for chunk in chunks:
            text += delta_of(chunk).get("content") or ""
            has_call = has_call or bool(delta_of(chunk).get("tool_calls"))
            reason = reason or _choice_of(chunk).get("finish_reason")
            if len(text) > most_characters:
                raise ModelFailure(f"the answer is over {most_characters:,} characters")
            yield chunk
    if reason is None:
        raise CutShort("the endpoint's stream ended early")
    if reason in UNFINISHED:
        raise CutShort(UNFINISHED[reason])
    if not (text.strip() or has_call):
        raise ModelFailure("the model's answer was empty")


def delta_of(chunk: Json) -> Json:
    return _choice_of(chunk).get("delta") or {}


def _choice_of(chunk: Json) -> Json:
    choices: list[Json] = chunk.get("choices") or [{}]  # the chunk with the usage has none
    return choices[0]
