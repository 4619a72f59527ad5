"""`Turn.relay`: reads a provider's stream, publishes it as it comes, and adds its messages.

Nothing enters the draft until the stream has ended well. If the turn is interrupted before that, it
asks the relay for what is whole so far. A relay that has failed stays with the turn for the same
purpose, until the answer does anything else, such as try again.
"""

import inspect
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import AbstractAsyncContextManager, AbstractContextManager, asynccontextmanager
from typing import TYPE_CHECKING

from actors._engine.turns import events
from actors._engine.turns.stream import close
from actors._history.log.draft import Draft
from actors._history.message import Message
from actors._history.parts import Part, ToolCall
from actors._history.streams import Assembly

if TYPE_CHECKING:
    from actors._engine.turns.state import TurnState


class Relay:
    def __init__(self, turn: "TurnState") -> None:
        self.has_failed = False
        self._turn = turn
        self._assembly = Assembly()
        self._call_ids: list[str] = []

    def so_far(self) -> list[Message]:
        return self._assembly.so_far()

    async def run(
        self, stream: object, interruptible: AbstractContextManager[None, None]
    ) -> tuple[Message, ...]:
        turn = self._turn
        try:
            turn.begin_relay(self)
            with interruptible:
                async with _opened(stream) as source:
                    await self._read(source)
            messages = tuple(self._assembly.whole())
        except BaseException:
            self.has_failed = True
            if inspect.iscoroutine(stream):  # if it never began, that would be warned of
                stream.close()
            raise
        turn.check_open()
        turn.relay = None
        turn.edit(Draft.add_relayed, messages)
        turn.calls.adopt(self._call_ids, turn.draft.next_position - len(messages))
        turn.publish(events.model_end(messages[-1].metadata.get("finish_reason")))
        turn.calls.refuse_broken()
        with interruptible:
            await turn.drain()
        return messages

    async def _read(self, source: AsyncIterable[object]) -> None:
        turn, feed, outlet = self._turn, self._assembly.feed, self._turn.outlet
        turn.publish(events.MODEL_START)
        await turn.drain()
        async for event in source:
            # All are handed over before any is awaited, so a stop keeps only what was published.
            for item in feed(event):
                shown = item if isinstance(item, str) else self._event_of(item)
                if outlet is not None and shown:
                    outlet.send_soon(shown)
            if outlet is not None and outlet.is_behind:
                await outlet.drain()
            if turn.revocation is not None:  # the source need not suspend
                turn.check_not_revoked()

    def _event_of(self, part: Part) -> object:
        if isinstance(part, ToolCall) and not part.hosted:
            self._call_ids.append(self._turn.calls.new_id(part, self._turn.draft.next_position))
            part = part._with(id=self._call_ids[-1])
        return events.event_of(part)


@asynccontextmanager
async def _opened(stream: object) -> AsyncIterator[AsyncIterable[object]]:
    """An SDK gives a stream as an awaitable, as a context manager, or ready to be read."""
    if inspect.isawaitable(stream):
        stream = await stream
    if isinstance(stream, AsyncIterable):
        async with _closing(stream) as source:
            yield source
    elif isinstance(stream, AbstractAsyncContextManager):
        async with stream as entered, _closing(entered) as source:
            yield source
    else:
        raise TypeError(
            f"relay cannot read a {type(stream).__name__}; use the SDK's async client, and ask it "
            "to stream"
        )


@asynccontextmanager
async def _closing(stream: AsyncIterable[object]) -> AsyncIterator[AsyncIterable[object]]:
    iterator = aiter(stream)
    try:
        yield iterator
    finally:
        await close(iterator, stream)
