"""The two things that can answer: an OpenAI-compatible endpoint, and a stand-in."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

import anyio

from actors import SummaryDue
from actors.demo.options import Options

Model = Callable[[list[Any]], AsyncGenerator[str, None]]

SUMMARY_HEADING = "Earlier, you asked:\n"  # by which the stand-in knows its own summary


class ModelFailure(Exception):
    """The model did not finish its answer. The text gives the cause in the demo's own words, since
    an endpoint's may quote the prompt or the key."""


class CutShort(ModelFailure):
    """The answer ended too soon, but what came of it is worth keeping."""


@asynccontextmanager
async def open_model(options: Options) -> AsyncIterator[Model]:
    if not options.model:
        yield stand_in
        return

    from actors.demo.endpoint import Endpoint  # here, because the SDK takes a second or two to load

    endpoint = Endpoint(options.model, options.timeout, options.max_tokens)
    async with endpoint.client:
        yield endpoint.ask


async def stand_in(prompt: list[Any]) -> AsyncGenerator[str, None]:
    said = [message["content"] for message in prompt if message["role"] == "user"]
    questions = [text for text in said if SUMMARY_HEADING not in text]
    extras = "the system text" if questions == said else "the system text and a summary"
    text = (
        "I am a stand-in, not a model; start the demo with --model for real answers. "
        f"I received {len(prompt)} messages, counting {extras}. The questions were: "
        + "; ".join(f"“{question[:40]}”" for question in questions[-10:])
    )
    for number, word in enumerate(text.split(" ")):
        await anyio.sleep(0.03)  # slow enough to watch, and to stop
        yield f" {word}" if number else word


def stand_in_summary(due: SummaryDue) -> str:
    """The start of each of the last ten questions that have left the window."""
    lines = (due.summary or "").splitlines()[1:]
    lines += [f"“{' '.join(m.text.split())[:40]}”" for m in due.messages if m.role == "user"]
    return SUMMARY_HEADING + "\n".join(lines[-10:])
