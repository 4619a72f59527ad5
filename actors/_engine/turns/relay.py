"""`Turn.relay`: reads a provider's stream, publishes it as it comes, and adds its messages.

Nothing enters the draft until the stream has ended well. If the turn is interrupted before that, it
asks the relay for what is whole so far. A relay that has failed stays with the turn for the same
purpose, until the answer does anything else, such as try again.
"""

from collections.abc import AsyncIterable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from actors._engine.turns import events
from actors._engine.turns.sdk_stream import opened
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
        turn, has_begun = self._turn, False
        try:
            turn.begin_relay(self)
            with interruptible:
                has_begun = True
                async with opened(stream) as source:
                    await self._read(source)
            messages = tuple(self._assembly.whole())
        except BaseException as error:
            self.has_failed = True
            if not (has_begun or isinstance(error, GeneratorExit)):
                await close(stream, stream)  # `opened` was never entered, so it did not close it
            raise
        turn.check_open()
        turn.relay = None
        turn.edit(Draft.add_relayed, messages)
        turn.calls.adopt(self._ids_of_calls_in(messages), turn.draft.next_position - len(messages))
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
            # Queue all of the items before awaiting any, so that a stop keeps only what was
            # published.
            for item in feed(event):
                shown = item if isinstance(item, str) else self._event_of(item)
                if outlet is not None and shown:
                    outlet.send_soon(shown)
            if outlet is not None and outlet.is_behind:
                await outlet.drain()
            if turn.revocation is not None:  # a source that never suspends cannot be cancelled
                turn.check_not_revoked()

    def _ids_of_calls_in(self, messages: tuple[Message, ...]) -> list[str]:
        """The published ids of the calls that ended up in `messages`.

        If Anthropic hands an answer over to another model, the calls before that point are dropped.
        """
        if not self._call_ids:
            return []
        parts = (part for message in messages for part in message.parts)
        kept = sum(isinstance(part, ToolCall) and not part.hosted for part in parts)
        return self._call_ids[len(self._call_ids) - kept :]

    def _event_of(self, part: Part) -> object:
        if isinstance(part, ToolCall) and not part.hosted:
            self._call_ids.append(self._turn.calls.new_id(part, self._turn.draft.next_position))
            part = part._with(id=self._call_ids[-1])
        return events.event_of(part)
