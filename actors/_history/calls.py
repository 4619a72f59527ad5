"""Whether a tool call still awaits its result."""

from collections.abc import Iterable

from actors._history.message import Message
from actors._history.parts import ToolCall, ToolResult


def has_unanswered_call(messages: Iterable[Message]) -> bool:
    """A question put between a call and its result would part them for ever."""
    waiting: list[str | None] = []
    for part in (part for message in messages for part in message.parts):
        if isinstance(part, ToolCall) and not (part.hosted or part.running):
            waiting.append(part.id)
        elif isinstance(part, ToolResult) and waiting and not part.hosted:
            if part.call_id in waiting:
                waiting.remove(part.call_id)
            elif None in waiting:  # some providers give an id to only one of the two
                waiting.remove(None)
            elif part.call_id is None:
                del waiting[0]
    return bool(waiting)
