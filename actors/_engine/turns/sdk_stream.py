"""Opens a stream in whichever way an SDK gives it, and closes its connection whatever happens."""

import inspect
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import Any

import anyio

from actors._engine.turns.stream import close

_MOST_BUFFERED = 2000  # events; one read from a socket holds fewer


@asynccontextmanager
async def opened(stream: object) -> AsyncIterator[AsyncIterator[object]]:
    """`stream` is an awaitable, a context manager, or ready to be read."""
    if inspect.isawaitable(stream):
        stream = await stream
    if isinstance(stream, AsyncIterable):
        async with _closing(stream) as events:
            yield events
    elif isinstance(stream, AbstractAsyncContextManager):
        async with stream as entered, _closing(_beneath(entered)) as events:
            yield events
    else:
        await close(stream, stream)
        raise TypeError(
            f"relay cannot read a {type(stream).__name__}; ask the SDK's async client for a "
            "stream, or store a whole response with turn.add"
        )


@asynccontextmanager
async def _closing(stream: AsyncIterable[object]) -> AsyncIterator[AsyncIterator[object]]:
    events = aiter(stream)
    try:
        yield events
    except BaseException as error:
        # A `GeneratorExit` forbids awaiting.
        if _is_geminis(stream) and not isinstance(error, GeneratorExit):
            await _unwind(events)
        raise
    finally:
        await close(events, stream)


def _beneath(helper: Any) -> Any:
    """Return the raw stream under an SDK's helper. We entered the helper, so nobody else can ask it
    for its result.

    The helper would put the answer together a second time, and raises if a call is not JSON.
    """
    if type(helper).__module__.startswith(("anthropic.", "openai.")):
        return getattr(helper, "_raw_stream", helper)
    return helper


def _is_geminis(stream: object) -> bool:
    frame = stream.ag_frame if inspect.isasyncgen(stream) else None
    return frame is not None and frame.f_globals.get("__name__", "").startswith("google.genai.")


async def _unwind(events: AsyncIterator[object]) -> None:
    """Cancel a stream at its socket, so that every generator on the way there ends.

    Gemini's is a chain of generators, and closing the outermost only abandons the others. The
    connection would stay open, and the model would go on writing, until the next collection.
    """
    with anyio.CancelScope(shield=True) as scope, suppress(Exception):
        scope.cancel()
        for _ in range(_MOST_BUFFERED):
            await anext(events)
