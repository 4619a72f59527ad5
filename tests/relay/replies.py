"""Runs a reply that relays one stream, and compares what it showed with what it stored."""

from copy import deepcopy
from dataclasses import dataclass

import anyio

from actors import File, Reasoning, Source, Text, ToolCall, ToolResult
from tests.relay.sdks import check_prompts
from tests.support import PATIENCE, U

_FIELDS = {
    "model.reasoning": ["text"],
    "model.source": ["url"],
    "model.file": ["url"],
    "tool.call": ["name", "arguments"],
    "tool.result": ["output"],
}


@dataclass
class Relayed:
    events: list
    messages: tuple  # without the question
    outcome: str
    error: Exception | None

    @property
    def wires(self):
        return [message.to_dict() for message in self.messages]

    @property
    def parts(self):
        return [part for message in self.messages for part in message.parts]

    @property
    def text(self):
        return "".join(part.text for part in self.parts if isinstance(part, Text))

    @property
    def calls(self):
        calls = [part for part in self.parts if isinstance(part, ToolCall) and not part.hosted]
        return [(call.name, call.arguments) for call in calls]

    @property
    def finish_reason(self):
        return self.messages[0].metadata.get("finish_reason")

    def check_the_page(self):
        """A stop drops thinking that was not finished. All else is stored as it was shown."""
        shown, stored = _merged(map(_of_event, self.events)), _merged(map(_of_part, self.parts))
        if self.outcome != "completed":
            shown, stored = ([p for p in ps if p[0] != "model.reasoning"] for ps in (shown, stored))
        assert shown == stored


def _of_event(event):
    if isinstance(event, str):
        return "text", event
    names = _FIELDS.get(event["type"])
    return names and (event["type"], *(event[name] for name in names))


def _of_part(part):
    match part:
        case Text() | Reasoning() if part.text:
            return "text" if isinstance(part, Text) else "model.reasoning", part.text
        case Source():
            return "model.source", part.url
        case File():
            return "model.file", part.as_url()
        case ToolCall():
            return "tool.call", part.name, part.arguments
        case ToolResult():
            return "tool.result", part.text


def _merged(pieces):
    merged = []
    for piece in filter(None, pieces):
        if merged and merged[-1][0] == piece[0] and piece[0] in ("text", "model.reasoning"):
            piece = piece[0], merged.pop()[1] + piece[1]
        merged.append(piece)
    return merged


async def relay(chats, stream, *, meanwhile=None, check_prompt=True):
    """`stream(turn)` gives what to relay, and `meanwhile(id)` runs once the reply has started.

    Whatever the outcome, the page must show what was stored, and the next prompt must be valid.
    """

    async def answer(turn):
        turn.add(U("A question"))
        await turn.relay(stream(turn))

    id = await chats.create("ann")
    with anyio.fail_after(PATIENCE):
        reply = await chats.start("ann", id, answer)
        if meanwhile:
            await meanwhile(id)
        events = [event.data async for event in reply.events()]
        ending = await reply.wait()
    relayed = Relayed(events, (await chats.get("ann", id))[1:], ending.outcome, ending.error)
    relayed.check_the_page()
    if check_prompt:
        async with chats.turn("ann", id) as turn:
            turn.add(U("Another"))
            check_prompts(turn)
    await chats.delete("ann", id)
    return relayed


async def relay_events(chats, events, *, stop=False):
    """Relay these as they are. With `stop`, the reply is stopped once it has read them all."""

    async def stream(_):
        for event in events:
            yield event
        read.set()
        if stop:
            await anyio.sleep_forever()

    async def then_stop(id):
        await read.wait()
        await chats.stop("ann", id)

    read, before = anyio.Event(), deepcopy(events)
    relayed = await relay(chats, stream, meanwhile=then_stop if stop else None)
    assert events == before
    return relayed
